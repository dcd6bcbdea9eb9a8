"""exp(12) is past fp16's range, and exp(-18) below it. Formulas that only pass through such values are rewritten."""

import onnx_ir as ir

from paritygate.pipeline.passes.base import MNN, RKNN, Example, GraphPass, assume, integers, is_to_fit_fp16
from paritygate.pipeline.passes.graphs import Edit, attribute, constant, constant_input, operand, rewrite, scalar

ONE_NUMBER = "Each row of a written-out softmax or log-sum-exp holds a finite value."


def _repair(model: ir.Model) -> bool:
    return rewrite(model, ["Div", "Log", "Softplus", "ReduceLogSumExp"], _stable)


def _stable(node: ir.Node, edit: Edit) -> ir.Value | None:
    first = operand(node, 0)
    if node.op_type == "Softplus":
        return _softplus(first, edit)
    if node.op_type == "ReduceLogSumExp":
        return _log_sum_exp(first, _axes(node), attribute(node, "keepdims", 1), node, edit)
    if node.op_type == "Div":
        total, power = _maker(operand(node, 1), "ReduceSum"), _maker(first, "Exp")
        if not (total and power and total.inputs[0] is first and attribute(total, "keepdims", 1) and _axes(total)):
            return None
        assume(node, ONE_NUMBER)
        shifted = edit.add(
            "Exp",
            edit.add("Sub", operand(power, 0), edit.along("ReduceMax", operand(power, 0), *_axes(total), keepdims=1)),
        )
        return edit.add("Div", shifted, edit.along("ReduceSum", shifted, *_axes(total), keepdims=1))
    if (total := _maker(first, "ReduceSum")) and (power := _maker(operand(total, 0), "Exp")):
        return _log_sum_exp(operand(power, 0), _axes(total), attribute(total, "keepdims", 1), node, edit)
    if softmax := _maker(first, "Softmax"):
        scores = operand(softmax, 0)
        return edit.add("Sub", scores, _log_sum_exp(scores, [attribute(softmax, "axis", -1)], 1, node, edit))
    if sigmoid := _maker(first, "Sigmoid"):
        return edit.add("Neg", _softplus(edit.add("Neg", operand(sigmoid, 0)), edit))
    if adding := _maker(first, "Add"):
        for one, other in adding.inputs, adding.inputs[::-1]:
            fixed = constant(one)
            if other and fixed is not None and fixed.size == 1 and fixed == 1 and (power := _maker(other, "Exp")):
                return _softplus(operand(power, 0), edit)
    return None


def _maker(value: ir.Value, op_type: str) -> ir.Node | None:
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


_CONSTANTS = {"one": scalar(1), "last": integers(-1)}

PASS = GraphPass(
    fault="A written-out softmax, log-sum-exp or softplus overflows fp16. Made only where fp16 breaks the model.",
    needed_by=MNN | RKNN,
    trigger=is_to_fit_fp16,
    edit=_repair,
    examples=[
        Example(f"(float[1,2,4] x) => (float{shape} y) {{ {body} }}", _CONSTANTS, infinities=infinities, in_fp16=True)
        for shape, body, infinities in (
            ("[1,2,4]", "e = Exp(x) s = ReduceSum(e, last) y = Div(e, s)", ()),
            ("[1,2]", "e = Exp(x) s = ReduceSum<keepdims=0>(e, last) y = Log(s)", ()),
            ("[1,2,4]", "p = Softmax<axis=-1>(x) y = Log(p)", ()),
            ("[1,2,4]", "e = Exp(x) s = Add(one, e) y = Log(s)", Example.infinities),
            ("[1,2,4]", "y = Softplus(x)", Example.infinities),
        )
    ],
    conditions=[ONE_NUMBER],
)
