"""exp(12) is past fp16's range, and exp(-18) below it. Formulas that only pass through such values are rewritten."""

import math

import onnx_ir as ir

from paritygate.pipeline.passes.base import Example, GraphPass, assume, floats, integers, is_to_fit_fp16
from paritygate.pipeline.passes.graphs import Edit, attribute, constant, constant_input, operand, rewrite, scalar

ONE_NUMBER = "Each row of a written-out softmax or log-sum-exp holds a finite value."
MASK_OF_ONES = "The mask in a written-out softmax is 0 or 1."
_HIDDEN = 4096


def _repair(model: ir.Model) -> bool:
    return rewrite(model, ["Div", "Reciprocal", "Log", "Softplus", "ReduceLogSumExp"], _stable)


def _stable(node: ir.Node, edit: Edit) -> ir.Value | None:
    first = operand(node, 0)
    if node.op_type == "Softplus":
        return _softplus(first, edit)
    if node.op_type == "ReduceLogSumExp":
        return _log_sum_exp(first, _axes(node), attribute(node, "keepdims", 1), node, edit)
    if node.op_type == "Reciprocal":
        return edit.add("Sigmoid", edit.add("Neg", exponent)) if (exponent := _of_one_plus_exp(first)) else None
    if node.op_type == "Div":
        return _stable_sigmoid(first, operand(node, 1), edit) or _stable_softmax(node, edit)
    if (total := _producer(first, "ReduceSum")) and (power := _producer(operand(total, 0), "Exp")):
        return _log_sum_exp(operand(power, 0), _axes(total), attribute(total, "keepdims", 1), node, edit)
    if softmax := _producer(first, "Softmax"):
        scores = operand(softmax, 0)
        return edit.add("Sub", scores, _log_sum_exp(scores, [attribute(softmax, "axis", -1)], 1, node, edit))
    if sigmoid := _producer(first, "Sigmoid"):
        return edit.add("Neg", _softplus(edit.add("Neg", operand(sigmoid, 0)), edit))
    return _softplus(exponent, edit) if (exponent := _of_one_plus_exp(first)) else None


def _plus_number(value: ir.Value) -> tuple[ir.Value, float]:
    """The value as another one plus a number, which is 0 if nothing is added."""
    adding = _producer(value, "Add")
    for one, other in (adding.inputs, adding.inputs[::-1]) if adding else ():
        if other and (fixed := constant(one)) is not None and fixed.size == 1:
            return other, float(fixed.item())
    return value, 0


def _of_one_plus_exp(value: ir.Value) -> ir.Value | None:
    """x, if the value is 1 + exp(x)."""
    rest, number = _plus_number(value)
    return operand(power, 0) if number == 1 and (power := _producer(rest, "Exp")) else None


def _stable_sigmoid(above: ir.Value, below: ir.Value, edit: Edit) -> ir.Value | None:
    if not (exponent := _of_one_plus_exp(below)):
        return None
    if (power := _producer(above, "Exp")) and power.inputs[0] is exponent:
        return edit.add("Sigmoid", exponent)
    return edit.add("Mul", above, edit.add("Sigmoid", edit.add("Neg", exponent)))


def _stable_softmax(node: ir.Node, edit: Edit) -> ir.Value | None:
    """For `exp(x) * mask / (sum(exp(x) * mask) + eps)`, with or without the mask and eps."""
    above, (below, eps) = operand(node, 0), _plus_number(operand(node, 1))
    total, product = _producer(below, "ReduceSum"), _producer(above, "Mul")
    factors = sorted(filter(None, product.inputs) if product else [above], key=lambda one: not _producer(one, "Exp"))
    power, masks = _producer(factors[0], "Exp"), factors[1:]
    if (
        not (power and total and total.inputs[0] is above and attribute(total, "keepdims", 1) and _axes(total))
        or eps < 0
    ):
        return None
    assume(node, ONE_NUMBER)
    scores = operand(power, 0)
    for mask in masks:
        assume(node, MASK_OF_ONES)
        scores = edit.add("Add", scores, edit.add("Mul", edit.add("Sub", mask, scalar(1)), scalar(_HIDDEN)))
    largest = edit.along("ReduceMax", scores, *_axes(total), keepdims=1)
    if eps:  # it counts as one more score, which is the largest in a wholly masked row
        largest = edit.add("Max", largest, scalar(math.log(eps)))
    shifted = edit.add("Exp", edit.add("Sub", scores, largest))
    below = edit.along("ReduceSum", shifted, *_axes(total), keepdims=1)
    if eps:
        below = edit.add("Add", below, edit.add("Exp", edit.add("Sub", scalar(math.log(eps)), largest)))
    return edit.add("Div", shifted, below)


def _producer(value: ir.Value, op_type: str) -> ir.Node | None:
    node = value.producer()
    return node if node and node.op_type == op_type else None


def _axes(node: ir.Node) -> list[int]:
    given = constant_input(node, 1)
    return list(attribute(node, "axes", ())) if given is None else given.tolist()


def _log_sum_exp(value: ir.Value, axes: list[int], keep: int, node: ir.Node, edit: Edit) -> ir.Value | None:
    if not axes:
        return None
    assume(node, ONE_NUMBER)
    largest = edit.along("ReduceMax", value, *axes, keepdims=1)
    total = edit.along("ReduceSum", edit.add("Exp", edit.add("Sub", value, largest)), *axes, keepdims=1)
    result = edit.add("Add", edit.add("Log", total), largest)
    return result if keep else edit.along("Squeeze", result, *axes)


def _softplus(value: ir.Value, edit: Edit) -> ir.Value:
    small = edit.add("Exp", edit.add("Neg", edit.add("Abs", value)))
    return edit.add("Add", edit.add("Relu", value), edit.add("Log", edit.add("Add", small, scalar(1))))


_CONSTANTS = {"one": scalar(1), "last": integers(-1), "eps": scalar(1e-3), "mask": floats(1, 0, 1, 1)}

PASS = GraphPass(
    summary="Makes a written-out softmax, sigmoid, softplus or log-sum-exp stable. Only where fp16 breaks the model.",
    trigger=is_to_fit_fp16,
    edit=_repair,
    examples=[
        Example(f"(float[1,2,4] x) => (float{shape} y) {{ {body} }}", _CONSTANTS, infinities=infinities, in_fp16=True)
        for shape, body, infinities in (
            ("[1,2,4]", "e = Exp(x) s = ReduceSum(e, last) y = Div(e, s)", ()),
            ("[1,2,4]", "e = Exp(x) m = Mul(mask, e) s = ReduceSum(m, last) t = Add(s, eps) y = Div(m, t)", ()),
            ("[1,2,4]", "e = Exp(x) s = Add(one, e) y = Div(e, s)", Example.infinities),
            ("[1,2,4]", "e = Exp(x) s = Add(e, one) y = Reciprocal(s)", Example.infinities),
            ("[1,2]", "e = Exp(x) s = ReduceSum<keepdims=0>(e, last) y = Log(s)", ()),
            ("[1,2,4]", "p = Softmax<axis=-1>(x) y = Log(p)", ()),
            ("[1,2,4]", "e = Exp(x) s = Add(one, e) y = Log(s)", Example.infinities),
            ("[1,2,4]", "y = Softplus(x)", Example.infinities),
        )
    ],
    conditions=[ONE_NUMBER, MASK_OF_ONES],
)
