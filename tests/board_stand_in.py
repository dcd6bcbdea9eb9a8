"""Stands in for `rknn.api` and `rknnlite.api` with a board behind them. It runs the ONNX file that lies beside it."""

import json
import os
from pathlib import Path

import numpy as np
import onnxruntime

HOME = Path(__file__).parent.parent


class RKNN:
    def load_rknn(self, path):
        self.size = Path(path).stat().st_size
        return 0

    def init_runtime(self, target=None, device_id=None):
        (HOME / "calls.json").write_text(json.dumps([self.size, target, device_id]))
        self.device = device_id
        if device_id == "crashes-loading":
            os.abort()
        self.session = onnxruntime.InferenceSession(HOME / "model.onnx")
        return -1 if device_id == "absent" else 0

    def inference(self, inputs):
        if self.device == "crashes-running":
            os.abort()
        assert inputs[0].dtype == np.uint8
        image = (inputs[0] / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
        return self.session.run(None, {"image": image.transpose(0, 3, 1, 2).astype("f")})


RKNNLite = RKNN
