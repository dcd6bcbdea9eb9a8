"""An attention mask of -1e9, or of float32's lowest value, is infinity in fp16, and 0 times that is NaN.

It becomes -16384. In float32 the larger value also swallows the score that it is added to, so a wholly masked row gives
every place the same weight. That is kept, by multiplying the score by 0 there. A mask of about -1e4 swallows the score
only in fp16, so it is taken out of a row that it covers wholly, which does not change a softmax.
"""

import numpy as np
import onnx_ir as ir

from paritygate.pipeline._support.arrays import Array
from paritygate.pipeline.passes.base import Example, GraphPass, assume
from paritygate.pipeline.passes.graphs import Edit, attribute, constant, data_operands, operand, scalar
from paritygate.pipeline.passes.node_names import MOVES

MASK = 2.0**14  # three of them may add up
SMALLEST_MASK, ABSORBS_SCORES = 9000, 1e8
ZERO_OR_ONE = "What a mask's constant is multiplied by is 0 or 1, and scores under a mask stay within ±4096."
_CARRY = MOVES | {"Expand", "Tile", "Concat", "Trilu", "Gather", "Where", "Add", "Sub", "Neg", "Min", "Max", "Clip"}
_SOFTMAXES = ("Softmax", "LogSoftmax")
_ENDS = {*_SOFTMAXES, "Sigmoid", "Exp", "ArgMax", "Shape", "Equal", "Less", "Greater", "ReduceMax", "ReduceMin"}


def _large(value: ir.Value) -> float:
    """The magnitude of a constant whose values are all either a mask's or small, and otherwise 0."""
    fixed = constant(value)
    if fixed is None or not fixed.size or max(fixed.max(), -fixed.min()) < SMALLEST_MASK:
        return 0
    sizes = np.abs(fixed[np.isfinite(fixed)])
    return float(sizes.max()) if sizes.size and not np.any((sizes > 1000) & (sizes < 0.9 * sizes.max())) else 0


def _uses(model: ir.Model) -> list[tuple[ir.Node, int, float]]:
    return [(node, at, size) for node in model.graph for at, value in data_operands(node) if (size := _large(value))]


def _repair(model: ir.Model) -> bool:
    swallowing, shifted, changed = dict[ir.Value, None](), set[ir.Node](), False
    for node, position, size in _uses(model):
        if (reach := _reach(node, position)) is None:
            continue
        if size > MASK:
            values = constant(node.inputs[position])
            assert values is not None
            node.replace_input_with(position, lowered := Edit(node).weight(_lowered(values, size)))
            assume(node, ZERO_OR_ONE)
            changed = True
        if size >= ABSORBS_SCORES:
            swallowing |= dict.fromkeys([lowered, *reach])
        else:
            shifted.update(_added_before_softmax([operand(node, position), *reach]))
    for node in [node for node in model.graph if node.op_type in ("Add", "Sub")]:
        if node in shifted and node.outputs[0] not in swallowing:
            changed |= _shift(node)
        elif any(value in swallowing for value in node.inputs):
            _absorb_scores(node, swallowing)
    return changed


def _lowered(values: Array, size: float) -> Array:
    return np.asarray(np.where(np.isfinite(values) & (np.abs(values) > size / 2), np.sign(values) * MASK, values), "f")


def _reach(start: ir.Node, position: int) -> list[ir.Value] | None:
    """The values that the constant reaches, or None unless it is a mask, which ends where only its sign counts."""
    if start.op_type == "Mul" and not _may_be_zero_or_one(operand(start, 1 - position)):
        return None
    if start.op_type not in _CARRY | _ENDS | {"Mul"}:
        return None
    reached = dict.fromkeys([] if start.op_type in _ENDS else start.outputs)
    waiting = list(reached)
    while waiting:
        value = waiting.pop()
        if value.is_graph_output() and start.op_type not in ("Where", "Mul", "Add"):
            return None
        if value.is_graph_output() and np.max(constant(start.inputs[position])) > 1000:  # type: ignore[arg-type]
            return None
        for user in value.consumers():
            factor = constant(user.inputs[1]) if user.op_type in ("Mul", "Div") else None
            is_mild = (
                factor is not None
                and factor.size == 1
                and 1 / 64 <= float(factor.item()) ** (-1) ** (user.op_type == "Div") <= 2
            )
            if user.op_type in _CARRY or is_mild:
                waiting += [one for one in user.outputs if one not in reached]
                reached |= dict.fromkeys(user.outputs)
            elif user.op_type not in _ENDS:
                return None
    return list(reached)


def _may_be_zero_or_one(value: ir.Value) -> bool:
    """False for a layer's output: that times a large number is a sharp softmax, and no mask."""
    node = value.producer()
    if node is None or node.op_type in ("Cast", "Shape", "ConstantOfShape", "Constant", "Ceil"):
        return True
    return node.op_type in _CARRY | {"Mul"} and all(_may_be_zero_or_one(one) for _, one in data_operands(node))


def _absorb_scores(node: ir.Node, masked: dict[ir.Value, None]) -> None:
    edit, sides = Edit(node), [operand(node, 0), operand(node, 1)]
    # 1 up to 10240, and 0 from 12288 on.
    open_places = [
        edit.add(
            "Clip",
            edit.add("Sub", scalar(6), edit.add("Mul", edit.add("Abs", one), scalar(8 / MASK))),
            scalar(0),
            scalar(1),
        )
        if one in masked
        else None
        for one in sides
    ]
    for place, (own, other) in enumerate([open_places, open_places[::-1]]):
        if other is not None and not (own is not None and _is_only_a_mask(sides[place])):
            keep = other if own is None else edit.add("Max", other, edit.add("Sub", scalar(1), own))
            node.replace_input_with(place, edit.add("Mul", sides[place], keep))


def _is_only_a_mask(value: ir.Value) -> bool:
    return _may_be_zero_or_one(value) and value.producer() is not None


def _added_before_softmax(values: list[ir.Value]) -> list[ir.Node]:
    return [
        node
        for value in values
        for node in value.consumers()
        if node.op_type == "Add"
        and _may_be_zero_or_one(value)
        and not node.outputs[0].is_graph_output()
        and all(user.op_type in _SOFTMAXES and _is_along_the_last_axis(user) for user in node.outputs[0].consumers())
    ]


def _is_along_the_last_axis(softmax: ir.Node) -> bool:
    return attribute(softmax, "axis", -1) in (-1, len(operand(softmax, 0).shape or ()) - 1)


def _shift(node: ir.Node) -> bool:
    place = int(_may_be_zero_or_one(operand(node, 1)))
    mask, edit = operand(node, place), Edit(node)
    is_one_row = mask.shape is not None and (
        len(mask.shape) < 2 or mask.shape[-2] == 1
    )  # only empty text is all masked
    if is_one_row or ((fixed := constant(mask)) is not None and fixed.max(-1).min() > -1000):
        return False
    node.replace_input_with(place, edit.add("Sub", mask, edit.along("ReduceMax", mask, -1, keepdims=1)))
    return True


_CONSTANTS = {
    "zero": scalar(0),
    "one": scalar(1),
    "lowest": scalar(float(np.finfo("f").min)),
    "billion": scalar(1e9),
    "old": scalar(-1e4),
}
_PORTS = "(float[1,3,3] x, bool[1,3,3] keep, bool[1,3,3] other) => (float[1,3,3] y)"
_HIDDEN = "t = Tanh(x) k = Cast<to=1>(keep) hidden = Sub(one, k)"

PASS = GraphPass(
    summary="Makes a mask of -1e9 or lower -16384. Wholly masked rows stay as they were.",
    trigger=lambda model: any(_reach(node, position) is not None for node, position, _ in _uses(model)),
    edit=_repair,
    examples=[
        Example(f"{_PORTS} {{ {body} y = Softmax<axis=-1>(s) }}", _CONSTANTS)
        for body in (
            f"{_HIDDEN} bias = Mul(hidden, lowest) s = Add(t, bias)",
            f"{_HIDDEN} bias = Mul(hidden, billion) s = Sub(t, bias)",
            "t = Tanh(x) s = Where(keep, t, lowest)",
            "t = Tanh(x) causal = Where(other, t, lowest) bias = Where(keep, zero, lowest) s = Add(causal, bias)",
        )
    ],
    conditions=[ZERO_OR_ONE],
)
