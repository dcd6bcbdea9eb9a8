"""Whole powers as products, which need no logarithm."""

import onnx_ir as ir

from paritygate.pipeline.passes.base import Example, node_pass
from paritygate.pipeline.passes.graphs import Edit, constant, operand, scalar

MAX_EXPONENT = 16


def _as_products(node: ir.Node, edit: Edit) -> ir.Value | None:
    base, exponent = operand(node, 0), constant(node.inputs[1])
    if (
        exponent is None
        or exponent.size != 1
        or exponent.ndim > max(len(base.shape or ()), 1)
        or base.dtype != ir.DataType.FLOAT
    ):
        return None
    power = float(exponent.item())
    # pnnx handles a square itself, and looks for it in its normalisation patterns.
    if not power.is_integer() or power in (0, 1, 2) or abs(power) > MAX_EXPONENT:
        return None
    result = base
    for _ in range(int(abs(power)) - 1):
        result = edit.add("Mul", result, base)
    return result if power > 0 else edit.add("Div", scalar(1), result)


PASS = node_pass(
    summary="Writes a power with a whole exponent as products.",
    operators=["Pow"],
    replacement=_as_products,
    examples=[
        Example("(float[1,8] x) => (float[1,8] y) { y = Pow(x, n) }", {"n": scalar(3)}),
        Example("(float[1,8] x) => (float[1,8] y) { y = Pow(x, n) }", {"n": scalar(-2)}),
    ],
)
