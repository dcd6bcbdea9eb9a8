"""ONNX's Where and its comparisons, written with Min and Max for a runtime that has no booleans.

A product with the mask would be simpler, but zero times infinity is NaN, and `where(x > 0, 1 / x, 0)` is common.
"""

import numpy as np
import onnx_ir as ir

from paritygate.pipeline.passes.base import assume
from paritygate.pipeline.passes.graphs import Edit, attribute, constant, operand, scalar

NO_HIDDEN_NAN = (
    "A value that `where` discards is no NaN, unless a division, root, logarithm, power or softmax just made it."
)
NO_TWO_INFINITIES = "Two computed values that the model compares are not both infinite."
_CAN_MAKE_NAN = {
    "Div",
    "Reciprocal",
    "Log",
    "Sqrt",
    "Pow",
    "Exp",
    "Asin",
    "Acos",
    "Acosh",
    "Atanh",
    "Sin",
    "Cos",
    "Tan",
}
_ELEMENTWISE = _CAN_MAKE_NAN | {
    *("Add", "Sub", "Mul", "Neg", "Abs", "Min", "Max", "Clip", "Floor", "Ceil", "Identity"),
    *("Relu", "LeakyRelu", "Sigmoid", "Tanh", "Softplus", "Erf", "Atan"),
}
_MAX_DEPTH = 12  # of the arithmetic in front of a branch that is looked at


def lowered_where(condition: ir.Value, node: ir.Node, edit: Edit) -> ir.Value:
    """The result of a Where node, given its condition as 1 and 0 in float."""
    chosen = _as_infinities(condition, edit)
    selectors, sides = (chosen, edit.add("Neg", chosen)), []
    for position, (taken, discarded) in enumerate([selectors, selectors[::-1]], 1):
        fixed = constant(branch := operand(node, position))
        if fixed is not None and fixed.size == 1 and np.isinf(fixed):  # pnnx crashes on such a number
            sides += [taken] if fixed > 0 else []
            continue
        if fixed is None:
            assume(node, NO_HIDDEN_NAN)
        sides.append(edit.add("Min", _NanFreeBranch(taken, discarded, edit).version_of(branch), taken))
    return edit.add("Max", *sides) if len(sides) == 2 else sides[0] if sides else edit.add("Min", *selectors)


def _as_infinities(condition: ir.Value, edit: Edit) -> ir.Value:
    """Infinity for 1, and minus infinity for 0. It overflows, since ncnn reads `inf` as 0 and makes 1 / 0 NaN."""
    huge = edit.add("Mul", edit.add("Sub", condition, scalar(0.5)), scalar(1e30))
    return edit.add("Mul", huge, edit.add("Abs", huge))


class _NanFreeBranch:
    """Computes a branch again so that it has no NaN where it is discarded: there, risky operators are given 1.

    `taken` is infinity where the branch is taken and minus infinity elsewhere, and `discarded` is the reverse.
    """

    def __init__(self, taken: ir.Value, discarded: ir.Value, edit: Edit) -> None:
        self._own, self._other, self._edit = taken, discarded, edit
        self._made: dict[ir.Value, ir.Value] = {}

    def version_of(self, value: ir.Value, depth: int = 0) -> ir.Value:
        if value not in self._made:
            self._made[value] = self._rebuilt(value, depth)
        return self._made[value]

    def _rebuilt(self, value: ir.Value, depth: int) -> ir.Value:
        node, edit = value.producer(), self._edit
        if node is None or depth > _MAX_DEPTH or constant(value) is not None:
            return value
        if node.op_type == "Softmax":
            return self._softmax(node)
        if node.op_type not in _ELEMENTWISE:
            return value
        inputs = [one and self.version_of(one, depth + 1) for one in node.inputs]
        if _is_risky(node) or (node.op_type == "Mul" and inputs != list(node.inputs)):  # as in x * log(x)
            inputs = [
                one if one is None or constant(one) is not None else self._one_if_discarded(one) for one in inputs
            ]
        return value if inputs == list(node.inputs) else edit.add(node.op_type, *inputs, **node.attributes)

    def _one_if_discarded(self, value: ir.Value) -> ir.Value:
        edit = self._edit
        return edit.add("Max", edit.add("Min", value, self._own), edit.add("Min", self._other, scalar(1)))

    def _softmax(self, node: ir.Node) -> ir.Value:
        """A row of minus infinities gives NaN, and is commonly masked again afterwards. It is raised to zeros."""
        edit, scores, axis = self._edit, operand(node, 0), attribute(node, "axis", -1)
        is_open = edit.along("ReduceMax", edit.is_finite(scores), axis, keepdims=1)
        floor = edit.add("Min", edit.add("Neg", _as_infinities(is_open, edit)), scalar(0))
        return edit.add("Softmax", edit.add("Max", scores, floor), **node.attributes)


def _is_risky(node: ir.Node) -> bool:
    divisor = constant(node.inputs[1]) if node.op_type == "Div" else None
    return node.op_type in _CAN_MAKE_NAN and not (divisor is not None and divisor.all())


def compared(node: ir.Node, left: ir.Value, right: ir.Value, edit: Edit) -> ir.Value:
    """The comparison that the node makes, of two floats, as 1 and 0 in float."""
    kind, fixed = node.op_type, [array for array in map(constant, (left, right)) if array is not None]
    if any(np.isinf(array).all() for array in fixed):  # infinity less infinity is NaN, so only their signs are compared
        left, right = _sign_of_infinity(left, edit), _sign_of_infinity(right, edit)
    elif operand(node, 0).dtype == ir.DataType.FLOAT and not any(np.isfinite(array).all() for array in fixed):
        assume(node, NO_TWO_INFINITIES)
    difference = edit.add("Sub", *((right, left) if kind in ("Less", "GreaterOrEqual") else (left, right)))
    strict = edit.is_positive(edit.add("Abs", difference) if kind == "Equal" else difference)
    return edit.add("Sub", scalar(1), strict) if kind.endswith("Equal") else strict


def _sign_of_infinity(value: ir.Value, edit: Edit) -> ir.Value:
    """1 or -1 for an infinity, and 0 for any number."""
    if (fixed := constant(value)) is not None:
        return edit.weight(np.asarray(np.sign(fixed) * np.isinf(fixed), np.float32))
    return edit.add(
        "Mul", edit.add("Clip", value, scalar(-1), scalar(1)), edit.add("Sub", scalar(1), edit.is_finite(value))
    )
