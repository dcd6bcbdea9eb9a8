"""Masks and comparisons in float, on 0 and 1, for a runtime without integer or boolean arithmetic.

An input that is only a mask becomes a float input. Token ids stay integers, for the embedding.
"""

from contextlib import suppress

import numpy as np
import onnx_ir as ir

from paritygate.pipeline.passes.base import Example, GraphPass, assume
from paritygate.pipeline.passes.float_logic import NO_HIDDEN_NAN, NO_TWO_INFINITIES, compared, lowered_where
from paritygate.pipeline.passes.graphs import (
    WHOLE,
    Edit,
    attribute,
    clean,
    constant,
    nodes,
    operand,
    scalar,
    static_shape,
)

FLOAT = ir.DataType.FLOAT
_MOVES = {"Reshape", "Unsqueeze", "Squeeze", "Flatten", "Expand", "Transpose", "Slice", "Identity", "Tile"}
_SUMS = {"ReduceSum", "CumSum"}
_COMPARISONS = {"Equal", "Greater", "Less", "GreaterOrEqual", "LessOrEqual"}
_ARITHMETIC = {"And": "Mul", "Or": "Max", "Add": "Add", "Sub": "Sub", "Mul": "Mul"}
_ZERO, _ONE = scalar(0), scalar(1)


SMALL_INTEGERS = "Integers that the model adds or compares are below 2^24, or 2,048 where the device computes in fp16."


class _NotLowerable(Exception):
    pass


def _repair(model: ir.Model) -> bool:
    lowering, changed = _Lowering(model), False
    for node in nodes(model, "Cast", "Where"):
        is_fixed_mask = node.op_type == "Where" and constant(node.inputs[0]) is not None
        if (is_fixed_mask or operand(node, 0) in lowering.derived) and node.outputs[0].dtype == FLOAT:
            edit = Edit(node)
            try:
                first = lowering.as_float(operand(node, 0), edit)
            except _NotLowerable:
                continue
            edit.replace_with(first if node.op_type == "Cast" else lowered_where(first, node, edit))
            changed = True
    for output in list(model.graph.outputs):
        if output in lowering.derived and (maker := output.producer()):
            with suppress(_NotLowerable):
                lowered = lowering.as_float(output, edit := Edit(maker))
                output.dtype, changed = FLOAT, True
                edit.redirect(output, lowered)
    if changed:
        clean(model)
        for value in model.graph.inputs:
            _feed_as_float(value)
    return changed


class _Lowering:
    def __init__(self, model: ir.Model) -> None:
        self._made: dict[ir.Value, ir.Value] = {}
        reached = {value for value in model.graph.inputs if value.dtype != FLOAT}
        for node in model.graph:
            if _loses_nothing(node) or (node.op_type in _COMPARISONS and operand(node, 0).dtype == FLOAT):
                reached.update(node.outputs)
            elif node.op_type != "Shape" and reached.intersection(node.inputs):
                # A mask that was cast to float and back, as in `(1.0 - mask).bool()`, is still a mask.
                reached.update(value for value in node.outputs if value.dtype != FLOAT or node.op_type != "Gather")
        self.derived = {value for value in reached if value.dtype != FLOAT}

    def as_float(self, value: ir.Value, edit: Edit) -> ir.Value:
        if value.dtype == FLOAT:
            return value
        if value not in self._made:
            self._made[value] = self._lower(value, edit)
        return self._made[value]

    def _lower(self, value: ir.Value, edit: Edit) -> ir.Value:
        if (fixed := constant(value)) is not None:
            return edit.weight(fixed.astype(np.float32))
        node = value.producer()
        if node is None or value not in self.derived:
            return edit.add("Cast", value, to=FLOAT.value)
        kind, first = node.op_type, operand(node, 0)
        if kind in _SUMS | _COMPARISONS | {"Add", "Sub", "Mul"} and first.dtype not in (FLOAT, ir.DataType.BOOL):
            assume(node, SMALL_INTEGERS)
        if _loses_nothing(node):
            return first
        if kind == "Cast" and (value.dtype == ir.DataType.BOOL or _holds(value.dtype, first.dtype)):
            source = self.as_float(first, edit)
            return (
                edit.is_positive(edit.add("Abs", source)) if value.dtype == ir.DataType.BOOL != first.dtype else source
            )
        if kind in _MOVES | _SUMS:
            return edit.add(kind, self.as_float(first, edit), *node.inputs[1:], **node.attributes)
        if kind in ("Gather", "GatherND") and (shape := _only_reshapes(node)):
            return edit.add("Reshape", self.as_float(first, edit), np.array(shape, np.int64))
        if kind == "Not":
            return edit.add("Sub", _ONE, self.as_float(first, edit))
        if kind in _ARITHMETIC:
            return edit.add(_ARITHMETIC[kind], self.as_float(first, edit), self.as_float(operand(node, 1), edit))
        if kind in _COMPARISONS:
            return compared(node, self.as_float(first, edit), self.as_float(operand(node, 1), edit), edit)
        raise _NotLowerable


def _loses_nothing(node: ir.Node) -> bool:
    """Whether it is a lossless cast, which an earlier repair put after integers or booleans held in float."""
    return node.op_type == "Cast" and node.doc_string == WHOLE


def _holds(wider: ir.DataType | None, narrower: ir.DataType | None) -> bool:
    """Whether a cast between two integer types keeps every value that float32 can hold exactly."""
    return narrower == ir.DataType.BOOL or (
        narrower != FLOAT and wider in (ir.DataType.INT32, ir.DataType.INT64, narrower)
    )


def _only_reshapes(node: ir.Node) -> list[int] | None:
    """The shape of an indexing that takes every value once, in order, as transformers' mask builder does."""
    before, after, indices = static_shape(operand(node, 0)), static_shape(node.outputs[0]), constant(node.inputs[1])
    if before is None or indices is None or attribute(node, "batch_dims"):
        return None
    places = np.arange(np.prod(before)).reshape(before)
    if node.op_type == "Gather":
        taken = places.take(indices, attribute(node, "axis", 0))
    else:
        taken = places[tuple(np.moveaxis(indices, -1, 0))]
    return after if np.array_equal(taken.ravel(), places.ravel()) else None


def _feed_as_float(value: ir.Value) -> None:
    users = [node for node in value.consumers() if node.op_type != "Shape"]
    casts = [node for node in users if node.op_type == "Cast" and attribute(node, "to") == FLOAT.value]
    tables = [table for node in users if node.op_type == "Gather" and (table := constant(node.inputs[0])) is not None]
    if value.dtype == FLOAT or not casts:
        return
    if len(casts) == len(users):
        value.dtype = FLOAT
        for cast in casts:
            Edit(cast).replace_with(value)
    elif tables:  # ids that are a mask too, as in `ids != 0`: an embedding is ncnn's only way from integer to float
        for cast in casts:
            edit = Edit(cast)
            numbers = edit.add("Gather", np.arange(len(tables[0]), dtype=np.float32)[:, None], value)
            edit.replace_with(edit.along("Squeeze", numbers, -1))


_CONSTANTS = {
    "zero": scalar(0),
    "one": scalar(1),
    "low": scalar(-np.inf),
    "large": scalar(-1e9),
    "id": np.array(0, np.int64),
}

PASS = GraphPass(
    summary="Computes masks and comparisons in float. A mask becomes a float input: see `model.h`.",
    trigger=["Cast", "Where", *_COMPARISONS],
    edit=_repair,
    examples=[
        Example(
            """(float[1,8] x) => (float[1,8] y) {
                t = Tanh(x) c = Greater(t, zero) inverse = Div(one, t) y = Where(c, inverse, zero)
            }""",
            _CONSTANTS,
        ),
        Example(
            "(float[1,8] x) => (float[1,8] y) { c = Greater(x, zero) l = Log(x) m = Mul(x, l) y = Where(c, m, zero) }",
            _CONSTANTS,
        ),
        Example(
            "(float[1,8] x) => (float[1,8] y) { c = Equal(x, zero) s = Sin(x) q = Div(s, x) y = Where(c, one, q) }",
            _CONSTANTS,
        ),
        Example(
            """(float[1,8] x) => (float[1,8] y) {
                c = Less(x, zero) n = Neg(x) a = Sqrt(n) b = Sqrt(x) y = Where(c, a, b)
            }""",
            _CONSTANTS,
        ),
        Example("(float[1,8] x) => (float[1,8] y) { c = Equal(x, low) y = Where(c, large, x) }", _CONSTANTS),
        Example(
            """(float[1,2,3] x, bool[1,2,3] hide) => (float[1,2,3] y) {
                t = Tanh(x) s = Where(hide, low, t) p = Softmax<axis=-1>(s) y = Where(hide, zero, p)
            }""",
            _CONSTANTS,
        ),
        Example(
            """(float[1,8] x, int64[1,8] n) => (float[1,8] y) {
                same = Equal(n, id) other = Not(same) m = Cast<to=1>(other) t = Tanh(x) y = Mul(t, m)
            }""",
            _CONSTANTS,
        ),
        Example("(float[1,8] a, float[1,8] b) => (bool[1,8] y) { y = GreaterOrEqual(a, b) }", infinities=()),
    ],
    conditions=[NO_HIDDEN_NAN, SMALL_INTEGERS, NO_TWO_INFINITIES],
)
