"""Less, as Greater with its operands swapped."""

import onnx_ir as ir

from paritygate.pipeline.passes.base import Example, node_pass
from paritygate.pipeline.passes.graphs import Edit, operand


def _as_greater(node: ir.Node, edit: Edit) -> ir.Value | None:
    return edit.add("Greater", *reversed(node.inputs)) if operand(node, 0).dtype == ir.DataType.FLOAT else None


PASS = node_pass(
    summary="Writes `a < b` as `b > a`.",
    operators=["Less"],
    replacement=_as_greater,
    examples=[
        Example("(float[1,8] a, float[1,8] b) => (bool[1,8] y) { y = Less(a, b) }"),
    ],
)
