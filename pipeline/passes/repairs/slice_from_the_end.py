"""A slice that counts back further than its dynamic axis is long, for a runtime that then wraps around."""

import numpy as np
import onnx_ir as ir

from paritygate.pipeline.passes.base import Example, GraphPass, integers
from paritygate.pipeline.passes.graphs import Edit, constant, has_dynamic_input, nodes, operand, rewrite


def _counted_from_the_start(node: ir.Node, edit: Edit) -> ir.Value | None:
    values, settings = operand(node, 0), [constant(one) for one in node.inputs[1:] if one]
    if len(settings) < 3 or any(one is None or one.size != 1 for one in settings):
        return None
    start, end, axis, step = [*(int(np.ravel(one)[0]) for one in settings if one is not None), 1][:4]
    if start >= -1 or step < 0 or (values.shape is not None and isinstance(values.shape[axis], int)):
        return None
    length = edit.add("Gather", edit.add("Shape", values), integers(axis))
    first = edit.add("Max", edit.add("Add", length, integers(start)), integers(0))
    return edit.add("Slice", values, first, integers(end), integers(axis), integers(step))


PASS = GraphPass(
    summary="Counts a slice such as `x[:, -48:]` from the start of its dynamic axis.",
    trigger=lambda model: has_dynamic_input(model) and any(nodes(model, "Slice")),
    edit=lambda model: rewrite(model, ["Slice"], _counted_from_the_start),
    examples=[
        Example(
            "(float[1,n,4] x) => (float[1,m,4] y) { y = Slice(x, start, end, axis) }",
            {"start": integers(-7), "end": integers(2**63 - 1), "axis": integers(1)},
        )
    ],
)
