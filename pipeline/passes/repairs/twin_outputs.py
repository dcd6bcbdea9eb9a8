"""Two outputs that are one tensor, made two tensors."""

import onnx_ir as ir

from paritygate.pipeline.passes.base import Example, node_pass
from paritygate.pipeline.passes.graphs import Edit, operand


def _computed(node: ir.Node, edit: Edit) -> ir.Value | None:
    value = operand(node, 0)
    is_twin = value.is_graph_output() and node.outputs[0].is_graph_output() and value.dtype == ir.DataType.FLOAT
    return edit.add("Max", value, value) if is_twin else None


PASS = node_pass(
    summary="Computes the second copy of a tensor that is returned twice.",
    operators=["Identity"],
    replacement=_computed,
    examples=[
        Example("(float[1,8] x) => (float[1,8] y, float[1,8] twin) { y = Neg(x) twin = Identity(y) }"),
    ],
)
