"""A reduction whose one axis is given as an input, with that axis listed twice."""

import numpy as np
import onnx_ir as ir

from paritygate.pipeline.passes.base import Example, GraphPass, integers
from paritygate.pipeline.passes.graphs import Edit, constant_input, nodes


def _repair(model: ir.Model) -> bool:
    changed = False
    for node in nodes(model, "ReduceSum", "ReduceMean"):
        axes = constant_input(node, 1)
        if axes is not None and axes.size == 1:
            node.replace_input_with(1, Edit(node).weight(np.repeat(axes.ravel(), 2)))
            changed = True
    return changed


PASS = GraphPass(
    summary="Names the one axis of a sum or mean twice.",
    trigger=["ReduceSum", "ReduceMean"],
    edit=_repair,
    examples=[
        Example("(float[1,3,4] x) => (float[1,4] y) { y = ReduceSum<keepdims=0>(x, axes) }", {"axes": integers(1)}),
        Example("(float[1,3,4] x) => (float[1,3,1] y) { y = ReduceMean(x, axes) }", {"axes": integers(-1)}, opset=18),
    ],
)
