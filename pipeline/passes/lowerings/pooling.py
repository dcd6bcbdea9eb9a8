"""Max pools of any kind as gathered windows, and the pools that are defined by other reductions."""

import math
from functools import reduce

import numpy as np

from paritygate.pipeline._support.arrays import Array
from paritygate.pipeline.passes.base import Example, GraphPass
from paritygate.pipeline.passes.tensors import FLOAT, Call, Lowering, NotLowerable, Tensor, arange_along, lower
from paritygate.pipeline.passes.windows import Windows, windows_of


def _max_pool(call: Call) -> Tensor | list[Tensor] | None:
    values, shape = call[0], call.result.shape
    axes = windows_of(call.node, values.shape[2:], shape[2:], list(call.setting("kernel_shape")))
    if call.is_used(1):
        return _with_indices(call, axes)
    is_even = all(one.dilation == 1 and one.after <= one.before for one in axes) and not call.setting("ceil_mode")
    is_even &= list(call.setting("kernel_shape")) != values.shape[2:]  # MNN's converter crashes on that with padding
    if len(axes) == 2 and is_even and call.setting("auto_pad", "NOTSET") == "NOTSET" and values.dtype == FLOAT:
        return None
    for axis, one in enumerate(axes, 2):
        columns = [values.take(column, axis) for column in _taps_without_padding(one).T]
        values = reduce(lambda most, other: most.apply("Max", other), columns)
    return values


def _taps_without_padding(windows: Windows) -> Array:
    """The windows' indices, where each one in the padding is replaced by the nearest real one of its window."""
    taps = np.ma.array(windows.taps, mask=~windows.inside)
    if not windows.inside.any(1).all():
        raise NotLowerable
    return np.asarray(windows.taps.clip(taps.min(1).data[:, None], taps.max(1).data[:, None]))


def _with_indices(call: Call, axes: list[Windows]) -> list[Tensor]:
    values, shape = call[0], call.result.shape
    if call.setting("storage_order"):
        raise NotLowerable
    planes, size = math.prod(shape[:2]), math.prod(values.shape[2:])
    places = np.arange(size).reshape(values.shape[2:])
    for axis, one in reversed(list(enumerate(axes))):
        places = places.take(_taps_without_padding(one), axis)
    places = places.transpose(*range(0, places.ndim, 2), *range(1, places.ndim, 2)).reshape(math.prod(shape[2:]), -1)
    windows = values.reshape(planes, size).take(places, 1)
    winners = windows.apply("ArgMax", axis=2, keepdims=0) + arange_along(len(places), 1, 2) * places.shape[1]
    indices = call.constant(places.ravel()).take(winners, 0) + arange_along(planes, 0, 2) * size
    return [windows.reduce("Max", 2).reshape(*shape), indices.reshape(*shape)]


def _power_pool(call: Call) -> Tensor:
    power, values = float(call.setting("p", 2)), abs(call[0])
    if call.node.op_type == "GlobalLpPool":
        return values.apply("Pow", power).reduce("Sum", *range(2, values.rank)).apply("Pow", 1 / power)
    values = values.apply("Pow", power)
    axes = windows_of(call.node, values.shape[2:], call.result.shape[2:], list(call.setting("kernel_shape")))
    for axis, one in enumerate(axes, 2):
        values = (
            values.pad(axis, one.before, one.after)
            .take(one.taps + one.before, axis)
            .reduce("Sum", axis + 1, keep=False)
        )
    return values.apply("Pow", 1 / power)


def _unpool(call: Call) -> Tensor:
    shape = given.array.tolist() if (given := call.optional(2)) else call.result.shape
    planes, size = math.prod(shape[:2]), math.prod(shape[2:])
    indices = call[1].reshape(planes, -1) - arange_along(planes, 0, 2) * size
    empty = np.zeros((planes, size), np.float32)
    return call.op("ScatterElements", empty, indices, call[0].reshape(planes, -1), axis=1).reshape(*shape)


_LOWERINGS: dict[str, Lowering] = {
    "MaxPool": _max_pool,
    "MaxUnpool": _unpool,
    "LpPool": _power_pool,
    "GlobalLpPool": _power_pool,
    "GlobalMaxPool": lambda call: call[0].reduce("Max", *range(2, call[0].rank)),
    "GlobalAveragePool": lambda call: call[0].reduce("Mean", *range(2, call[0].rank)),
}

PASS = GraphPass(
    summary="`MaxPool` with indices, dilation, `ceil_mode`, or not in 2-D. `MaxUnpool`, `LpPool` and global pools.",
    trigger=_LOWERINGS,
    edit=lambda model: lower(model, _LOWERINGS),
    examples=[
        Example(
            """(float[1,2,4,5] x) => (float[1,2,2,3] y, int64[1,2,2,3] at) {
                t = Tanh(x) y, at = MaxPool<kernel_shape=[3,2], strides=[2,2], pads=[1,1,1,1]>(t)
            }""",
            opset=18,
        ),
        Example(
            """(float[1,2,8] x) => (float[1,2,4] y) {
                t = Tanh(x) y = MaxPool<kernel_shape=[2], strides=[2], dilations=[2], ceil_mode=1>(t)
            }""",
            opset=18,
        ),
        Example(
            """(float[1,2,4,4] x) => (float[1,2,4,4] y) {
                t = Tanh(x) top, at = MaxPool<kernel_shape=[2,2], strides=[2,2]>(t)
                y = MaxUnpool<kernel_shape=[2,2], strides=[2,2]>(top, at)
            }""",
            opset=18,
        ),
        Example("(float[1,2,5] x) => (float[1,2,4] y) { y = LpPool<kernel_shape=[2], pads=[0,0]>(x) }", opset=18),
    ],
)
