"""MNN 3.6's `--fp16` truncates, which shrinks every weight a little. Weights rounded first lose nothing more.

They are rounded in the fp32 .mnn file, since the converter fuses scales into them on the way from ONNX.
"""

from collections.abc import Collection
from pathlib import Path

import numpy as np

from paritygate.pipeline._support.arrays import FP16_MAX
from paritygate.pipeline.backends.mnn.formats import BLOB, CONVOLUTION, Net

NAME = "round_fp16_weights"
_VALUES = {BLOB: 7, CONVOLUTION: 1}  # the fields `float32s` and `weight`


def round_weights(source: Path, destination: Path, but: Collection[str] = ()) -> None:
    """Copies a float .mnn file, with each weight rounded to fp16's nearest value, `but` for those operators'."""
    net = Net(source.read_bytes())
    for operator in net.operators():
        if operator.kind in _VALUES and operator.name not in but:
            values = operator.parameter.vector(_VALUES[operator.kind], "<f4")
            values[:] = values.clip(-FP16_MAX, FP16_MAX).astype(np.float16)
    destination.write_bytes(net.data)
