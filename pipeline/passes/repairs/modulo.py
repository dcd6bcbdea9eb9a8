"""The remainder of floats, without Mod.

`a - floor(a / b) * b` is not enough: 1 / 0.1 rounds up to 10, and the result would be 0 in place of nearly 0.1. So the
divisor is split into two halves whose products are exact, and a result outside the range is moved back into it.
"""

import numpy as np
import onnx_ir as ir

from paritygate.pipeline.passes.base import Example, assume, node_pass
from paritygate.pipeline.passes.graphs import Edit, attribute, constant, operand, scalar

MODERATE_QUOTIENT = "The divisor of `fmod` is finite, and the dividend at most 4,096 times as large."
_SCALE = 2.0**13  # the split is made on a smaller copy, so that it cannot overflow in fp16


def _as_arithmetic(node: ir.Node, edit: Edit) -> ir.Value | None:
    if operand(node, 0).dtype != ir.DataType.FLOAT or not attribute(node, "fmod"):
        return None
    assume(node, MODERATE_QUOTIENT)
    dividend = edit.add("Abs", operand(node, 0))
    divisor, high, low = _split(operand(node, 1), edit)
    times = edit.add("Floor", edit.add("Div", dividend, divisor))
    rest = edit.add("Sub", edit.add("Sub", dividend, edit.add("Mul", times, high)), edit.add("Mul", times, low))
    below = edit.is_positive(edit.add("Neg", rest))
    above = edit.add("Sub", scalar(1), edit.is_positive(edit.add("Sub", divisor, rest)))
    rest = edit.add("Add", rest, edit.add("Mul", edit.add("Sub", below, above), divisor))
    sign = edit.add("Sub", edit.add("Mul", edit.is_positive(operand(node, 0)), scalar(2)), scalar(1))
    return edit.add("Mul", rest, sign)


def _split(value: ir.Value, edit: Edit) -> tuple[ir.Value, ir.Value, ir.Value]:
    """The value's magnitude, and two parts of twelve bits that add up to it, by Veltkamp's method."""
    if (fixed := constant(value)) is not None:
        whole = np.array(np.abs(fixed))
        upper = np.array(whole.view(np.uint32) & np.uint32(0xFFFFF000)).view(np.float32)
        return edit.weight(whole), edit.weight(upper), edit.weight(np.array(whole - upper))
    size = edit.add("Abs", value)
    spread, small = edit.add("Mul", size, scalar(4097 / _SCALE)), edit.add("Mul", size, scalar(1 / _SCALE))
    high = edit.add("Mul", edit.add("Sub", spread, edit.add("Sub", spread, small)), scalar(_SCALE))
    return size, high, edit.add("Sub", size, high)


PASS = node_pass(
    summary="Writes `fmod` with `Floor` and plain arithmetic.",
    operators=["Mod"],
    replacement=_as_arithmetic,
    examples=[
        Example("(float[1,8] x) => (float[1,8] y) { y = Mod<fmod=1>(x, b) }", {"b": scalar(0.1)}, infinities=()),
        Example("(float[1,8] a, float[1,8] b) => (float[1,8] y) { y = Mod<fmod=1>(a, b) }", infinities=()),
    ],
    conditions=[MODERATE_QUOTIENT],
)
