"""A vector's length is spelt out where a converter gets it wrong.

pnnx 20261020 turns `F.normalize` over any axis but the channels into a layer that reads stray memory, and MNN 3.6
ignores an axis that is given as an input, as from opset 18 on.
"""

import onnx_ir as ir

from paritygate.pipeline.passes.base import MNN, NCNN, Example, GraphPass, integers
from paritygate.pipeline.passes.graphs import Edit, attribute, constant, operand, rewrite


def _repair(model: ir.Model) -> bool:
    return rewrite(model, ["ReduceL2"], _as_root_of_squares)


def _as_root_of_squares(node: ir.Node, edit: Edit) -> ir.Value | None:
    value, as_input = operand(node, 0), any(node.inputs[1:])
    axes = constant(node.inputs[1]) if as_input else attribute(node, "axes")
    if axes is None or value.shape is None or len(axes) != 1:
        return None
    if (axis := int(axes[0]) % len(value.shape)) == 1 and not as_input:
        return None
    squares = edit.add("Mul", value, value)
    return edit.add("Sqrt", edit.along("ReduceSum", squares, axis, keepdims=attribute(node, "keepdims", 1)))


PASS = GraphPass(
    fault="`F.normalize` over any axis but the channels reads stray memory on ncnn. MNN can ignore the axis.",
    needed_by=NCNN | MNN,
    trigger=["ReduceL2"],
    edit=_repair,
    examples=[
        Example("(float[1,3,4] x) => (float[1,3,1] y) { y = ReduceL2<axes=[-1]>(x) }"),
        Example(
            "(float[1,3,4] x) => (float[1,4] y) { y = ReduceL2<keepdims=0>(x, axes) }", {"axes": integers(1)}, opset=18
        ),
    ],
)
