"""The Gelu operator of opset 20, as its exact formula."""

import numpy as np
import onnx_ir as ir

from paritygate.pipeline.passes.base import Example, GraphPass
from paritygate.pipeline.passes.graphs import Edit, attribute, operand, rewrite, scalar


def _repair(model: ir.Model) -> bool:
    return rewrite(model, ["Gelu"], lambda node, edit: None if _is_tanh(node) else gelu_with_erf(node, edit))


def _is_tanh(node: ir.Node) -> bool:
    return bool(attribute(node, "approximate", "none") == "tanh")


def gelu_with_erf(node: ir.Node, edit: Edit) -> ir.Value:
    value = operand(node, 0)
    if _is_tanh(node):
        cubed = edit.add("Mul", edit.add("Mul", value, value), value)
        inner = edit.add("Add", value, edit.add("Mul", cubed, scalar(0.044715)))
        curve = edit.add("Tanh", edit.add("Mul", inner, scalar((2 / np.pi) ** 0.5)))
    else:
        curve = edit.add("Erf", edit.add("Div", value, scalar(2**0.5)))
    return edit.add("Mul", edit.add("Mul", value, edit.add("Add", curve, scalar(1))), scalar(0.5))


PASS = GraphPass(
    summary="Writes `Gelu` with `Erf`.",
    trigger=["Gelu"],
    edit=_repair,
    examples=[
        Example("(float[1,8] x) => (float[1,8] y) { y = Gelu(x) }", opset=20),
    ],
)
