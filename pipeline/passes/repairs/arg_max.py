"""An argmax at a model's output, such as a mask's classes, written with float arithmetic."""

import numpy as np
import onnx_ir as ir

from paritygate.pipeline.passes.base import Example, node_pass
from paritygate.pipeline.passes.graphs import Edit, attribute, operand, scalar

MAX_CLASSES = 2048  # fp16 holds every whole number up to here
_LARGEST = float(np.finfo(np.float32).max)


def _in_float(node: ir.Node, edit: Edit) -> ir.Value | None:
    scores, result = operand(node, 0), node.outputs[0]
    casts = [user for user in result.consumers() if user.op_type == "Cast" and not user.outputs[0].uses()]
    if scores.shape is None or len(casts) < len(result.uses()) or attribute(node, "select_last_index"):
        return None
    rank = len(scores.shape)
    axis = attribute(node, "axis", 0) % rank
    if not isinstance(count := scores.shape[axis], int) or count > MAX_CLASSES:
        return None
    if scores.dtype != ir.DataType.FLOAT or not all(_holds(cast.outputs[0].dtype, count - 1) for cast in casts):
        return None
    scores = edit.add("Clip", scores, scalar(-_LARGEST), scalar(_LARGEST))  # infinity less infinity would be NaN
    scores = scores if node.op_type == "ArgMax" else edit.add("Neg", scores)
    behind = edit.is_positive(edit.add("Sub", edit.along("ReduceMax", scores, axis, keepdims=1), scores))
    # Counting down, so that the first of several equal scores wins.
    along_axis = [count if other == axis else 1 for other in range(rank)]
    countdown = np.arange(count, 0, -1, dtype=np.float32).reshape(along_axis)
    marked = edit.add("Mul", edit.add("Sub", scalar(1), behind), countdown)
    result.dtype = ir.DataType.FLOAT
    for cast in casts:  # such as `.to(torch.uint8)` on the way out
        cast.outputs[0].dtype = ir.DataType.FLOAT
        Edit(cast).replace_with(result)
    first = edit.along("ReduceMax", marked, axis, keepdims=attribute(node, "keepdims", 1))
    return edit.add("Sub", scalar(count), first)


def _holds(dtype: ir.DataType | None, number: int) -> bool:
    return dtype is not None and int(np.array(number).astype(dtype.numpy())) == number


PASS = node_pass(
    summary="Computes an output that is an argmax or argmin in float, so it comes as floats. Up to 2,048 classes.",
    operators=["ArgMax", "ArgMin"],
    replacement=_in_float,
    examples=[
        Example("(float[1,4,6] x) => (int64[1,6] y) { y = ArgMax<axis=1, keepdims=0>(x) }"),
        Example("(float[1,4,6] x) => (uint8[1,4,1] y) { i = ArgMin<axis=-1>(x) y = Cast<to=2>(i) }"),
    ],
)
