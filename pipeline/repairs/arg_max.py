"""ncnn 20261020 is built without ArgMax. An output that is one, such as a mask's classes, is computed in float."""

import numpy as np
import onnx_ir as ir

from paritygate.pipeline.graphs import Edit, attribute, operand, rewrite

MAX_CLASSES = 2048  # fp16 holds every whole number up to here


def apply(model: ir.Model) -> bool:
    return rewrite(model, ["ArgMax", "ArgMin"], _in_float)


def _in_float(node: ir.Node, edit: Edit) -> ir.Value | None:
    scores, result = operand(node, 0), node.outputs[0]
    casts = [user for user in result.consumers() if user.op_type == "Cast" and not user.outputs[0].uses()]
    if scores.shape is None or len(casts) < len(result.uses()) or attribute(node, "select_last_index"):
        return None
    rank = len(scores.shape)
    axis = attribute(node, "axis", 0) % rank
    if not isinstance(count := scores.shape[axis], int) or count > MAX_CLASSES:
        return None
    scores = scores if node.op_type == "ArgMax" else edit.add("Neg", scores)
    behind = edit.is_positive(edit.add("Sub", edit.along("ReduceMax", scores, axis, keepdims=1), scores))
    # Counting down, so that the first of several equal scores wins.
    along_axis = [count if other == axis else 1 for other in range(rank)]
    countdown = np.arange(count, 0, -1, dtype=np.float32).reshape(along_axis)
    marked = edit.add("Mul", edit.add("Sub", np.array(1, np.float32), behind), countdown)
    result.dtype = ir.DataType.FLOAT
    for cast in casts:  # such as `.to(torch.uint8)` on the way out
        cast.outputs[0].dtype = ir.DataType.FLOAT
        Edit(cast).replace_with(result)
    first = edit.along("ReduceMax", marked, axis, keepdims=attribute(node, "keepdims", 1))
    return edit.add("Sub", np.array(count, np.float32), first)
