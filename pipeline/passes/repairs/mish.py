"""MNN 3.6 does not read the Mish operator of opset 18, though it has its parts."""

import onnx_ir as ir

from paritygate.pipeline.passes.base import MNN, Example, GraphPass
from paritygate.pipeline.passes.graphs import Edit, operand, rewrite


def _repair(model: ir.Model) -> bool:
    return rewrite(model, ["Mish"], _as_formula)


def _as_formula(node: ir.Node, edit: Edit) -> ir.Value:
    return edit.add("Mul", operand(node, 0), edit.add("Tanh", edit.add("Softplus", operand(node, 0))))


PASS = GraphPass(
    fault="It does not read the operator.",
    needed_by=MNN,
    trigger=["Mish"],
    edit=_repair,
    examples=[
        Example("(float[1,8] x) => (float[1,8] y) { y = Mish(x) }", opset=18),
    ],
)
