"""Runs a model with MNN."""

from __future__ import annotations

from typing import Any

import MNN
import numpy as np

from .tensors import as_declared, in_layout, is_pixels, with_tail

BACKEND_CODES = {"cpu": 0, "opencl": 3, "vulkan": 7}
SESSION_INFO_BACKEND = 2
# The values of BackendConfig's modes. MNN 3.6's Python binding ignores a word for `memory`, and says nothing.
MODE_CODES = {"normal": 0, "high": 1, "low": 2}


class Model:
    def __init__(self, spec: dict[str, Any], device: str = "cpu", threads: int = 0) -> None:
        self.spec, self.options, self.version = spec, spec["runtime"]["options"], MNN.version()
        modes = {name: MODE_CODES[mode] for name, mode in self.options.items()}
        self.config = {"backend": device.upper(), "numThread": threads or 4, **modes}
        if device != "cpu":  # MNN prints a line and runs on the CPU when it lacks a backend
            interpreter = MNN.Interpreter(spec["files"][0])
            used = interpreter.getSessionInfo(interpreter.createSession(self.config), SESSION_INFO_BACKEND)
            if used != BACKEND_CODES[device]:
                raise ConnectionError(f"this MNN has no {device} backend (PyPI's has none). Install a build that has")
        self.runtime = MNN.nn.create_runtime_manager((self.config,))
        names = ([port["runtime_name"] for port in spec[side]] for side in ("inputs", "outputs"))
        self.module = MNN.nn.load_module_from_file(
            spec["files"][0], *names, runtime_manager=self.runtime, shape_mutable=True
        )

    def tensors(self, inputs: dict[str, Any]) -> list[Any]:
        arrays = []
        for port in self.spec["inputs"]:
            array = inputs[port["name"]]
            if is_pixels(array, port):
                array = in_layout(np.stack([normalize(image, port["pixels"]) for image in array]), port)
            arrays.append(np.ascontiguousarray(array, port["dtype"]))
        return arrays

    def run(self, inputs: dict[str, Any]) -> dict[str, Any]:
        types = {"float32": MNN.expr.float, "int32": MNN.expr.int, "uint8": MNN.expr.uint8}
        # NCHW here means "as it lies in memory", so it is right for an NHWC model too.
        feed = [
            MNN.expr.const(one, list(one.shape), MNN.expr.NCHW, types[one.dtype.name]) for one in self.tensors(inputs)
        ]
        results = self.module.forward(feed)
        if len(results) != len(self.spec["outputs"]):
            raise RuntimeError("the model gave no outputs for inputs of these shapes")
        outputs = {}
        for port, result in zip(self.spec["outputs"], results):
            plain = MNN.expr.convert(result, MNN.expr.NCHW)
            array = np.array(plain.read() if plain.size else []).reshape(plain.shape)  # a copy: the next run reuses it
            outputs[port["name"]] = as_declared(array, port)
        return with_tail(self.spec, outputs)


def normalize(image: Any, recipe: dict[str, Any]) -> Any:
    """What an application does to RGB pixels with MNN's ImageProcess."""
    gray = recipe["color"] == "gray"
    process = MNN.CVImageProcess(
        {
            "sourceFormat": MNN.CV_ImageFormat_GRAY if gray else MNN.CV_ImageFormat_RGB,
            "destFormat": getattr(MNN, f"CV_ImageFormat_{recipe['color'].upper()}"),
            "mean": (*recipe["mean"], 0.0, 0.0, 0.0)[:4],
            "normal": (*recipe["norm"], 1.0, 1.0, 1.0)[:4],
        }
    )
    shape = (1, *image.shape)
    tensor = MNN.Tensor(shape, MNN.Halide_Type_Float, np.zeros(shape, np.float32), MNN.Tensor_DimensionType_Tensorflow)
    process.convert(np.ascontiguousarray(image), image.shape[1], image.shape[0], 0, tensor)
    return np.array(tensor.getNumpyData()).reshape(image.shape)
