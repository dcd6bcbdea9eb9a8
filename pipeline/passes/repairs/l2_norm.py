"""A vector's length, as in `F.normalize`, in plain arithmetic."""

import onnx_ir as ir

from paritygate.pipeline.passes.base import Example, integers, node_pass
from paritygate.pipeline.passes.graphs import Edit, attribute, constant, operand


def _as_root_of_squares(node: ir.Node, edit: Edit) -> ir.Value | None:
    value, as_input = operand(node, 0), any(node.inputs[1:])
    axes = constant(node.inputs[1]) if as_input else attribute(node, "axes")
    if axes is None or value.shape is None or len(axes) != 1:
        return None
    if (axis := int(axes[0]) % len(value.shape)) == 1 and not as_input:
        return None
    squares = edit.add("Mul", value, value)
    return edit.add("Sqrt", edit.along("ReduceSum", squares, axis, keepdims=attribute(node, "keepdims", 1)))


PASS = node_pass(
    summary="Writes `ReduceL2` as the root of a sum of squares.",
    operators=["ReduceL2"],
    replacement=_as_root_of_squares,
    examples=[
        Example("(float[1,3,4] x) => (float[1,3,1] y) { y = ReduceL2<axes=[-1]>(x) }"),
        Example(
            "(float[1,3,4] x) => (float[1,4] y) { y = ReduceL2<keepdims=0>(x, axes) }", {"axes": integers(1)}, opset=18
        ),
    ],
)
