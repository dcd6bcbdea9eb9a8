"""The Mish operator of opset 18, as its formula."""

import onnx_ir as ir

from paritygate.pipeline.passes.base import Example, node_pass
from paritygate.pipeline.passes.graphs import Edit, operand


def _as_formula(node: ir.Node, edit: Edit) -> ir.Value:
    return edit.add("Mul", operand(node, 0), edit.add("Tanh", edit.add("Softplus", operand(node, 0))))


PASS = node_pass(
    summary="Writes `Mish` with `Softplus` and `Tanh`.",
    operators=["Mish"],
    replacement=_as_formula,
    examples=[
        Example("(float[1,8] x) => (float[1,8] y) { y = Mish(x) }", opset=18),
    ],
)
