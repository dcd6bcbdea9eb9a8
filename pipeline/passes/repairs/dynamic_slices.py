"""A slice along a dynamic axis, for a converter that drops it since the shapes before and after look the same.

A fixed axis is widened first, and the same slice takes that off again.
"""

import onnx_ir as ir

from paritygate.pipeline.passes.base import Example, GraphPass, integers
from paritygate.pipeline.passes.graphs import Edit, constant, has_dynamic_input, is_float, nodes, operand, rewrite


def _with_a_fixed_axis(node: ir.Node, edit: Edit) -> ir.Value | None:
    values, settings = operand(node, 0), [constant(one) for one in node.inputs[1:] if one]
    if values.shape is None or not is_float(values) or len(settings) < 3 or any(one is None for one in settings):
        return None
    lists: list[list[int]] = [one.tolist() for one in settings if one is not None]
    starts, ends, axes, steps = [*lists, []][:4]
    rank, axes = len(values.shape), [axis % len(values.shape) for axis in axes]
    if any(isinstance(values.shape[axis], int) for axis in axes) or all(0 <= one < 2**31 - 1 for one in ends):
        return None
    fixed = next((axis for axis in reversed(range(1, rank)) if isinstance(values.shape[axis], int)), rank)
    more = values if fixed == rank or values.shape[fixed] == 1 else edit.sliced(values, fixed, 0, 1)
    if fixed == rank:
        values = more = edit.along("Unsqueeze", values, rank)
    bounds = [*starts, 0], [*ends, -1], [*axes, fixed], [*(steps or [1] * len(axes)), 1]
    result = edit.add("Slice", edit.add("Concat", values, more, axis=fixed), *(integers(*one) for one in bounds))
    return edit.along("Squeeze", result, rank) if fixed == rank else result


_CONSTANTS = {"start": integers(0), "second": integers(1), "but_last": integers(-1), "end": integers(2**63 - 1)}

PASS = GraphPass(
    summary="Makes a slice along a dynamic axis, such as `x[:, 1:]`, change a fixed axis too.",
    trigger=lambda model: has_dynamic_input(model) and any(nodes(model, "Slice")),
    edit=lambda model: rewrite(model, ["Slice"], _with_a_fixed_axis),
    examples=[
        Example("(float[1,n,4] x) => (float[1,m,4] y) { y = Slice(x, second, end, second) }", _CONSTANTS),
        Example("(float[1,n] x) => (float[1,m] y) { y = Slice(x, start, but_last, second) }", _CONSTANTS),
    ],
)
