"""Resizes and average pools, as one matrix for each axis.

The matrices are not worked out from the operator's many modes. They are measured, by running the node on unit inputs.
"""

from typing import Any

import numpy as np

from paritygate.pipeline._support.arrays import Array
from paritygate.pipeline.passes.base import Example, GraphPass, assume, integers
from paritygate.pipeline.passes.folding import evaluator
from paritygate.pipeline.passes.tensors import FLOAT, Call, Lowering, NotLowerable, Tensor, arange_along, lower

FINITE = "What a resize or an average pool is given is finite."


def _resize(call: Call) -> Tensor | None:
    before, after = call[0].shape, call.result.shape
    if is_plain_resize(call):
        return None
    return _as_matrix_products(call, [axis for axis, length in enumerate(before) if length > 1 or after[axis] > 1])


def is_plain_resize(call: Call) -> bool:
    """Whether it enlarges an image by whole factors in one of the ways that every runtime knows."""
    before, after = call[0].shape, call.result.shape
    mode = call.setting("mode", "nearest"), call.setting("coordinate_transformation_mode", "half_pixel")
    is_known = mode in [("linear", "half_pixel"), ("linear", "pytorch_half_pixel"), ("linear", "align_corners")]
    is_known |= mode == ("nearest", "asymmetric") and call.setting("nearest_mode") == "floor"
    is_whole = all(
        new % old == 0 and (old > 1 or axis < 2) for axis, (old, new) in enumerate(zip(before, after, strict=True))
    )
    is_whole &= not (scales := call.optional(2)) or not (scales.array % 1).any()
    is_image = len(before) == 4 and before[:2] == after[:2]
    return is_known and is_whole and is_image and not (call.setting("antialias") or call.setting("axes"))


def _average_pool(call: Call) -> Tensor | None:
    unusual = any(call.setting("pads", [])) or call.setting("ceil_mode") or set(call.setting("dilations", [1])) != {1}
    if call[0].rank == 4 and not unusual and call.setting("auto_pad", "NOTSET") == "NOTSET":
        return None
    return _as_matrix_products(call, list(range(2, call[0].rank)))


def _as_matrix_products(call: Call, axes: list[int]) -> Tensor:
    values, run, settings = call[0], evaluator(call.node), [call.optional(at) for at in range(1, len(call.node.inputs))]
    shape, fixed = values.shape, [one.array if one else None for one in settings]
    if values.dtype != FLOAT:
        raise NotLowerable

    def response(signal: Array) -> Array:
        return run([np.ascontiguousarray(np.broadcast_to(signal, shape), np.float32), *fixed])[0]

    level = response(np.ones(1))
    peak, matrices = np.unravel_index(level.argmax(), level.shape), {}
    for axis in axes:
        line: tuple[Any, ...] = (*peak[:axis], slice(None), *peak[axis + 1 :])
        ramp = arange_along(shape[axis], axis, len(shape), np.float32) ** 2
        if level.shape[axis] != shape[axis] or not np.allclose(response(ramp), ramp * level) or level.min() < 0.9999:
            places = arange_along(shape[axis], axis, len(shape))
            matrices[axis] = np.stack([response(places == place)[line] for place in range(shape[axis])])
    for number, (axis, matrix) in enumerate(matrices.items()):
        matrix = matrix / level[peak] if number else matrix  # each holds the other axes' gain too
        if np.isin(matrix, (0, 1)).all() and (matrix.sum(0) == 1).all():
            values = values.take(matrix.argmax(0), axis)
        else:
            assume(call.node, FINITE)
            values = values.along(axis, matrix)
    return values


_LOWERINGS: dict[str, Lowering] = {"Resize": _resize, "AveragePool": _average_pool}

PASS = GraphPass(
    summary="`Resize` in any mode, and `AveragePool` with padding, dilation, `ceil_mode`, or one or three dimensions.",
    trigger=_LOWERINGS,
    edit=lambda model: lower(model, _LOWERINGS),
    examples=[
        Example(
            '(float[1,2,4,5] x) => (float[1,2,7,3] y) { y = Resize<nearest_mode="ceil">(x, "", "", size) }',
            {"size": integers(1, 2, 7, 3)},
            opset=18,
        ),
        Example(
            '(float[1,2,4,9] x) => (float[1,2,3,4] y) { y = Resize<mode="cubic", antialias=1>(x, "", "", size) }',
            {"size": integers(1, 2, 3, 4)},
            opset=18,
            infinities=(),
        ),
        Example(
            """(float[1,2,2,4,3] x) => (float[1,2,2,4,2] y) {
                y = AveragePool<kernel_shape=[3,3,2], pads=[1,1,0,1,1,0], count_include_pad=1>(x)
            }""",
            opset=18,
            infinities=(),
        ),
    ],
    conditions=[FINITE],
)
