"""Any convolution, as a plain one over a single image or else as gathered windows and a matrix product."""

import math

import numpy as np

from paritygate.pipeline.passes.base import Example, GraphPass, assume, floats, weights
from paritygate.pipeline.passes.tensors import Call, Lowering, NotLowerable, Tensor, lower
from paritygate.pipeline.passes.windows import Windows, windows_of

FINITE = "What a deformable convolution is given is finite."


def _convolution(call: Call) -> Tensor | None:
    values, kernels = call[0], call[1]
    axes = windows_of(call.node, values.shape[2:], call.result.shape[2:], kernels.shape[2:])
    if len(axes) == 2 and _is_simple(call) and call.setting("auto_pad", "NOTSET") == "NOTSET":
        return None
    return _convolved(call, values, kernels, axes)


def _is_simple(call: Call) -> bool:
    return call[0].shape[0] == 1 and all(one.is_fixed for one in call.operands[1:])


def _convolved(call: Call, values: Tensor, kernels: Tensor, axes: list[Windows]) -> Tensor:
    groups, bias, (batch, channels, *_) = call.setting("group", 1), call.optional(2), values.shape
    shape = [batch, kernels.shape[0], *(one.count for one in axes)]
    for axis, one in enumerate(axes, 2):
        values = values.pad(axis, one.before, one.after)
    if len(axes) <= 2 and _is_simple(call):
        flat = [1] * (2 - len(axes))
        image, kernels = (one.reshape(*one.shape[:2], *flat, *one.shape[2:]) for one in (values, kernels))
        strides, dilations = flat + [one.stride for one in axes], flat + [one.dilation for one in axes]
        settings = {"kernel_shape": kernels.shape[2:], "strides": strides, "dilations": dilations, "group": groups}
        return image.apply("Conv", kernels, *([bias] if bias else []), **settings).reshape(*shape)
    places = np.arange(math.prod(values.shape[2:])).reshape(values.shape[2:])
    for axis, one in reversed(list(enumerate(axes))):
        places = places.take(one.taps.T + one.before, axis)
    places = places.transpose(*range(0, places.ndim, 2), *range(1, places.ndim, 2))
    columns = values.reshape(batch * channels, -1).take(places.ravel(), 1)
    return _weighted(columns, kernels, bias, groups, shape)


def _weighted(columns: Tensor, kernels: Tensor, bias: Tensor | None, groups: int, shape: list[int]) -> Tensor:
    """Multiplies by the kernels. The axes of `columns` are the batch, the channels, the taps and the positions."""
    rows = kernels.reshape(1, groups, shape[1] // groups, -1)
    rows = rows.expand(shape[0], *rows.shape[1:]).reshape(-1, *rows.shape[2:])
    result = (rows @ columns.reshape(shape[0] * groups, rows.shape[-1], -1)).reshape(*shape[:2], -1)
    return (result + bias.reshape(1, -1, 1) if bias else result).reshape(*shape)


def _transposed(call: Call) -> Tensor | None:
    """A transposed convolution as a plain one: zeros go between the values, and the kernel is flipped."""
    values, kernels, groups = call[0], call[1], call.setting("group", 1)
    reverse = windows_of(call.node, call.result.shape[2:], values.shape[2:], kernels.shape[2:])
    is_even = all(one.after == one.before and one.dilation == 1 for one in reverse)
    if len(reverse) == 2 and groups == 1 and is_even and _is_simple(call) and not call.setting("output_shape"):
        return None
    axes = []
    for axis, one in enumerate(reverse, 2):
        spread = np.arange((one.count - 1) * one.stride + 1)
        if one.stride > 1:
            values = values.pad(axis, 0, 1).take(np.where(spread % one.stride, one.count, spread // one.stride), axis)
        kernels = kernels.take(np.arange(one.kernel)[::-1], axis)
        axes.append(Windows(len(spread), one.length, one.kernel, 1, one.dilation, one.span - 1 - one.before))
    inputs, outputs, *taps = kernels.shape
    kernels = kernels.reshape(groups, inputs // groups, outputs, -1).move(2, 1).reshape(-1, inputs // groups, *taps)
    return _convolved(call, values, kernels, axes)


def _deformable(call: Call) -> Tensor:
    values, kernels, shape, sets = call[0], call[1], call.result.shape, call.setting("offset_group", 1)
    if values.rank != 4:
        raise NotLowerable
    batch, channels, height, width = values.shape
    down, across = windows_of(call.node, [height, width], shape[2:], kernels.shape[2:])
    taps, places = down.kernel * across.kernel, shape[2] * shape[3]
    rows, columns = np.broadcast_arrays(down.taps.T[:, None, :, None], across.taps.T[None, :, None, :])
    usual = np.stack([columns, rows], -1).reshape(1, taps, places, 2).astype(np.float32)
    offsets = call[2].reshape(batch * sets, taps, 2, places).take(np.array([1, 0]), 2).move(2, 3)
    grid = (offsets + (usual + 0.5)) * floats(2 / width, 2 / height) - 1
    sampled = values.reshape(batch * sets, channels // sets, height, width).apply("GridSample", grid)
    if mask := call.optional(4):
        sampled = sampled * mask.reshape(batch * sets, 1, taps, places)
    assume(call.node, FINITE)
    return _weighted(sampled, kernels, call.optional(3), call.setting("group", 1), shape)


_LOWERINGS: dict[str, Lowering] = {"Conv": _convolution, "ConvTranspose": _transposed, "DeformConv": _deformable}

PASS = GraphPass(
    summary="`Conv` and `ConvTranspose` in 1-D or 3-D, in batches, or with computed weights. `DeformConv`.",
    trigger=_LOWERINGS,
    edit=lambda model: lower(model, _LOWERINGS),
    examples=[
        Example(
            f"(float[{given}] x) => (float[{result}] y) {{ t = Tanh(x) y = {call}(t, w, b) }}",
            {"w": weights(*kernels), "b": weights(4)},
            opset=18,
        )
        for call, given, kernels, result in [
            ('Conv<auto_pad="SAME_LOWER", strides=[2]>', "1,2,6", (4, 2, 3), "1,4,3"),
            ("Conv<group=2, pads=[1,0,1,0,1,1], dilations=[1,2,1]>", "2,2,3,4,3", (4, 1, 2, 2, 3), "2,4,3,3,3"),
            (
                "ConvTranspose<group=2, strides=[2,3], pads=[1,0,1,2], output_padding=[1,0]>",
                "1,2,3,3",
                (2, 2, 3, 2),
                "1,4,6,6",
            ),
        ]
    ]
    + [
        Example(
            "(float[1,2,3,4] x, float[1,8,2,3] by) => (float[1,3,2,3] y) { y = DeformConv(x, w, by) }",
            {"w": weights(3, 2, 2, 2)},
            opset=19,
            infinities=(),
        )
    ],
    conditions=[FINITE],
)
