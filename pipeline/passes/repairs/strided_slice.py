"""A slice in steps, as in YOLOX's first layer and in rotary positions, as a crop and a 1×1 pool."""

import numpy as np
import onnx_ir as ir

from paritygate.pipeline.passes.base import Example, integers, node_pass
from paritygate.pipeline.passes.graphs import Edit, constant_input, operand


def _pooled(node: ir.Node, edit: Edit) -> ir.Value | None:
    value, axes, steps = operand(node, 0), constant_input(node, 3), constant_input(node, 4)
    if axes is None or steps is None or value.shape is None or value.dtype != ir.DataType.FLOAT or steps.min() < 1:
        return None
    rank = len(value.shape)
    strides = {int(axis) % rank: int(step) for axis, step in zip(axes, steps, strict=True) if step > 1}
    if rank not in (3, 4) or not 0 < len(strides) <= rank - 2 or 0 in strides:
        return None
    cropped = edit.add("Slice", *node.inputs[:4], np.ones_like(steps))
    order = [axis for axis in range(rank) if axis not in strides] + sorted(strides)
    pool = {"kernel_shape": [1] * (rank - 2), "strides": [strides.get(axis, 1) for axis in order[2:]]}
    return edit.transposed(edit.add("AveragePool", edit.transposed(cropped, order), **pool), np.argsort(order).tolist())


PASS = node_pass(
    summary="Writes a slice with a step, as in `x[..., ::2]`, as a crop and a pool.",
    operators=["Slice"],
    replacement=_pooled,
    examples=[
        Example(
            "(float[1,2,5,6] x) => (float[1,2,2,2] y) { y = Slice(x, starts, ends, axes, steps) }",
            {"starts": integers(1, -6), "ends": integers(99, -1), "axes": integers(2, -1), "steps": integers(2, 3)},
        ),
        Example(
            "(float[1,5,2] x) => (float[1,3,2] y) { y = Slice(x, starts, ends, axes, steps) }",
            {"starts": integers(0), "ends": integers(99), "axes": integers(1), "steps": integers(2)},
        ),
    ],
)
