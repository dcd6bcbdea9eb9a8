"""Activation scales from the whole calibration set, written over those that MNN's quantiser chose.

In MNN 3.6, ADMM sees only the last sample of a set, KL clips a classifier's logits or crashes, and EMA can make the
output constant.
"""

import math
from collections.abc import Callable, Collection

import numpy as np

from paritygate.pipeline._support.arrays import Array
from paritygate.pipeline.backends import clipping
from paritygate.pipeline.backends.mnn.formats import CONVOLUTION, UNARY, Net

NAME = "recalibrate_scales"
_WEIGHT_QUANTIZATION, _SCALE_IN, _SCALE_OUT = 3, 5, 6
_FUNCTION, _TABLE = 0, 2


def _sigmoid(values: Array) -> Array:
    return 0.5 + 0.5 * np.tanh(values / 2)


# An int8 activation is a table from input level to output level, by MNN's number for its function.
_FUNCTIONS: dict[int, Callable[[Array], Array]] = {
    29: _sigmoid,
    30: np.tanh,
    31: lambda x: x * np.clip(x / 6 + 0.5, 0, 1),
    32: lambda x: x * _sigmoid(2 * math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)),
    33: lambda x: x * (0.5 + 0.5 * np.vectorize(math.erf)(x / math.sqrt(2))),
    34: lambda x: x * _sigmoid(x),
}


def recalibrate(net: Net, statistics: clipping.Statistics, method: str, outputs: Collection[str]) -> None:
    """Sets every activation scale in `net` from the statistics, with the tables that depend on them."""
    scales, operators = net.scales(), net.operators()
    tables = [one for one in operators if one.kind == UNARY and one.parameter.vector(_TABLE, "i1").size]
    functions = [_FUNCTIONS.get(int(one.parameter.scalar(_FUNCTION, "<i4")[0])) for one in tables]
    fixed = {
        name for one, known in zip(tables, functions, strict=True) if not known for name in one.inputs + one.outputs
    }
    # A pool or a reshape stays in int8 only if both its sides have one scale. Such tensors share their peak.
    limits: dict[float, float] = {}
    for name in scales:
        histogram, peak = statistics[name]
        limit = clipping.threshold("max" if name in outputs else method, histogram, peak)
        limits[peak] = max(limits.get(peak, 0), limit)
    for name, scale in scales.items():
        if name not in fixed and 0 < (limit := limits[statistics[name][1]]) < np.inf:
            scale[:] = limit / 127
    for one in operators:
        if one.kind == CONVOLUTION and (weights := one.parameter.child(_WEIGHT_QUANTIZATION)):
            for field, name in (_SCALE_IN, one.inputs[0]), (_SCALE_OUT, one.outputs[0]):
                if name in scales and (stored := weights.scalar(field, "<f4"))[0]:
                    stored[:] = scales[name]
    for one, function in zip(tables, functions, strict=True):
        if function:
            levels = function(np.arange(-127, 128) * float(scales[one.inputs[0]][0])) / scales[one.outputs[0]]
            one.parameter.vector(_TABLE, "i1")[:] = np.round(levels).clip(-127, 127)
