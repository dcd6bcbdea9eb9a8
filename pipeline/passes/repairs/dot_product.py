"""A dot product without MatMul."""

import onnx_ir as ir

from paritygate.pipeline.passes.base import Example, GraphPass
from paritygate.pipeline.passes.graphs import Edit, rewrite


def _as_sum(node: ir.Node, edit: Edit) -> ir.Value | None:
    if not all(value and value.shape is not None and len(value.shape) == 1 for value in node.inputs):
        return None
    return edit.along("ReduceSum", edit.add("Mul", *node.inputs), 0, keepdims=0)


PASS = GraphPass(
    summary="Writes a `MatMul` of two vectors as a product and a sum.",
    trigger=lambda model: any(node.op_type == "MatMul" and node.outputs[0].shape == () for node in model.graph),
    edit=lambda model: rewrite(model, ["MatMul"], _as_sum),
    examples=[Example("(float[2,5] x) => (float y) { a = ReduceMax<axes=[0], keepdims=0>(x) y = MatMul(a, a) }")],
)
