"""Exported attention holds `Where(IsNaN(x), 0, x)`, which makes a wholly masked row zero.

Such rows are found from the mask instead. They are unmasked for the softmax, and multiplied by zero after it.
"""

import numpy as np
import onnx_ir as ir

from paritygate.pipeline.passes.base import Example, GraphPass, assume, floats
from paritygate.pipeline.passes.graphs import Edit, attribute, constant, operand, rewrite, scalar

FINITE_SCORES = "Attention scores are finite, except where a mask makes them minus infinity."
_KEEP_VALUES = {"Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Slice", "Expand", "Tile"}
_FLOAT = ir.DataType.FLOAT


def _repair(model: ir.Model) -> bool:
    return rewrite(model, ["Where"], _from_the_mask)


def _from_the_mask(node: ir.Node, edit: Edit) -> ir.Value | None:
    test, weights = operand(node, 0).producer(), operand(node, 2)
    softmax = weights.producer()
    if (
        not test
        or test.op_type != "IsNaN"
        or test.inputs[0] is not weights
        or not softmax
        or softmax.op_type != "Softmax"
    ):
        return None
    if (fill := constant(node.inputs[1])) is not None and fill.any():
        return None
    scores, axis = operand(softmax, 0), attribute(softmax, "axis", -1)
    if (unmasked := _unmasked(scores, edit)) is None:
        assume(node, FINITE_SCORES)
        return weights
    if fill is None or (axis >= 0 and weights.shape is None):
        return None
    assume(node, FINITE_SCORES)
    axis -= len(weights.shape or ()) if axis >= 0 else 0  # from the end, since a mask may have fewer axes
    if (fixed := constant(unmasked)) is not None and fixed.any(axis).all():  # as under a causal mask
        return weights
    open_rows = edit.along("ReduceMax", unmasked, axis, keepdims=1)
    is_open, adding = edit.add("Greater", open_rows, scalar(0)), scores.producer()
    terms = [operand(adding, place) for place in (0, 1)] if adding and adding.op_type == "Add" else [scores]
    # Only the mask's term is changed, so that a converter still finds the attention around it.
    masks = [term for term in terms if _unmasked(term, edit, len(terms) > 1)]
    terms = [edit.add("Where", is_open, term, scalar(0)) if term in masks else term for term in terms]
    softmax.replace_input_with(0, edit.add("Add", *terms) if len(terms) == 2 else terms[0])
    return edit.add("Mul", weights, open_rows)


def _unmasked(value: ir.Value, edit: Edit, as_mask: bool = False) -> ir.Value | None:
    """0 where a mask makes the value minus infinity, and 1 elsewhere. None if no mask can."""
    if (fixed := constant(value)) is not None:
        return None if np.isfinite(fixed).all() else edit.weight(np.isfinite(fixed).astype(np.float32))
    node = value.producer()
    if node is None or (as_mask and node.op_type == "Log"):  # a mask that the caller adds, or the log of one
        return edit.is_finite(value) if as_mask else None
    if node.op_type == "Add":
        found = [places for place in (0, 1) if (places := _unmasked(operand(node, place), edit, True))]
        return edit.add("Mul", *found) if len(found) == 2 else next(iter(found), None)
    if node.op_type == "Where":
        sides = [_unmasked(operand(node, place), edit, as_mask) for place in (1, 2)]
        return edit.add("Where", node.inputs[0], *(side or scalar(1) for side in sides)) if any(sides) else None
    if node.op_type in _KEEP_VALUES and (places := _unmasked(operand(node, 0), edit, as_mask)):
        return edit.add(
            node.op_type, _at_full_size(places, operand(node, 0), edit), *node.inputs[1:], **node.attributes
        )
    is_scaling = node.op_type in ("Mul", "Div") and constant(node.inputs[1]) is not None
    if is_scaling or (node.op_type == "Cast" and operand(node, 0).dtype == _FLOAT):
        return _unmasked(operand(node, 0), edit, as_mask)
    return None


def _at_full_size(places: ir.Value, like: ir.Value, edit: Edit) -> ir.Value:
    """A mask may be smaller than what it is added to. Adding zeros of that size spreads it out."""
    return edit.add("Add", places, edit.add("Mul", edit.is_positive(like), scalar(0)))


_GUARDED = "p = Softmax<axis=-1>(scores) nan = IsNaN(p) y = Where(nan, zero, p)"
_CONSTANTS = {"zero": scalar(0), "two": scalar(2), "low": scalar(-np.inf)}


PASS = GraphPass(
    summary="Finds attention's wholly masked rows from the mask, without `IsNaN`.",
    trigger=["IsNaN"],
    edit=_repair,
    examples=[
        Example(
            f"""(float[1,2,3,3] x, bool[1,1,3,3] keep) => (float[1,2,3,3] y) {{
                t = Tanh(x) bias = Where(keep, zero, low) scores = Add(t, bias)
                {_GUARDED}
            }}""",
            _CONSTANTS,
        ),
        Example(
            f"""(float[1,3,3] x, float[1,3,3] bias) => (float[1,3,3] y) {{
                t = Tanh(x) scores = Add(t, bias)
                {_GUARDED}
            }}""",
            _CONSTANTS,
            infinities=[-np.inf],
        ),
        Example(
            f"""(float[1,3,3] x, bool[1,3,3] hide) => (float[1,3,3] y) {{
                t = Tanh(x) masked = Where(hide, low, t) scores = Div(masked, two)
                {_GUARDED}
            }}""",
            _CONSTANTS,
        ),
        Example(
            f"""(float[1,2,2] x) => (float[1,2,2] y) {{
                t = Tanh(x) scores = Add(t, bias)
                {_GUARDED}
            }}""",
            {"zero": scalar(0), "bias": floats(-np.inf, -np.inf, 0, 0).reshape(1, 2, 2)},
        ),
        Example(
            f"""(float[1,3,3] x) => (float[1,3,3] y) {{
                scores = Tanh(x)
                {_GUARDED}
            }}""",
            _CONSTANTS,
        ),
    ],
    conditions=[FINITE_SCORES],
)
