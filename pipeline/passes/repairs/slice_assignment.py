"""Assignment to a slice, as in YOLOv5's head, without the ScatterND that it is exported as."""

import numpy as np
import onnx_ir as ir

from paritygate.pipeline.passes.base import Example, integers, node_pass
from paritygate.pipeline.passes.graphs import Edit, attribute, constant, operand, static_shape

Box = list[tuple[int, int]]  # the first index and the one past the last, by axis


def _joined(node: ir.Node, edit: Edit) -> ir.Value | None:
    shape, indices = static_shape(operand(node, 0)), constant(node.inputs[1])
    if shape is None or indices is None or not indices.size or attribute(node, "reduction", "none") != "none":
        return None
    places = indices.reshape(-1, indices.shape[-1]) % shape[: indices.shape[-1]]
    low, high = places.min(0), places.max(0) + 1
    if not np.array_equal(np.indices(high - low).reshape(len(low), -1).T + low, places):
        return None
    box = [*zip(low.tolist(), high.tolist(), strict=True), *((0, length) for length in shape[len(low) :])]
    result = edit.reshaped(operand(node, 2), [end - start for start, end in box])
    for axis, length in enumerate(shape):
        start, end = box[axis]
        sides = [[*box[:axis], side, *box[axis + 1 :]] for side in ((0, start), (end, length))]
        before, after = (_cut(operand(node, 0), shape, side, edit) for side in sides)
        if before or after:
            result, box[axis] = edit.add("Concat", *before, result, *after, axis=axis), (0, length)
    return result


def _cut(value: ir.Value, shape: list[int], box: Box, edit: Edit) -> list[ir.Value]:
    """Nothing for an empty box."""
    if any(start == end for start, end in box):
        return []
    for axis, (start, end) in enumerate(box):
        value = value if end - start == shape[axis] else edit.sliced(value, axis, start, end)
    return [value]


PASS = node_pass(
    summary="Writes `y[..., :2] = z` as slices that are joined.",
    operators=["ScatterND"],
    replacement=_joined,
    examples=[
        Example(
            "(float[1,4,3] x, float[1,2,3] z) => (float[1,4,3] y) { y = ScatterND(x, places, z) }",
            {"places": integers(0, -2, 0, -1).reshape(1, 2, 2)},
        ),
    ],
)
