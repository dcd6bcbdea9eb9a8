"""Small embedding tables made longer, for a converter that runs the graph on integers of its own."""

import numpy as np
import onnx_ir as ir

from paritygate.pipeline.passes.base import Example, GraphPass, weights
from paritygate.pipeline.passes.graphs import Edit, attribute, constant, nodes

MIN_ROWS = 16


def _repair(model: ir.Model) -> bool:
    changed = False
    for node in nodes(model, "Gather"):
        table = constant(node.inputs[0])
        looked_up = table is not None and constant(node.inputs[1]) is None and attribute(node, "axis", 0) == 0
        if table is not None and looked_up and table.ndim == 2 and table.dtype == np.float32 and len(table) < MIN_ROWS:
            copies = -(-MIN_ROWS // len(table))  # whole copies, so that an index from the end finds the same row
            node.replace_input_with(0, Edit(node).weight(np.tile(table, [copies, 1])))
            changed = True
    return changed


PASS = GraphPass(
    summary="Repeats a small embedding table until it has 16 rows.",
    trigger=["Gather"],
    edit=_repair,
    examples=[
        Example(
            "(int64[1,6] n) => (float[1,6,2] y) { y = Gather(table, n) }",
            {"table": weights(3, 2)},
            integers=range(-3, 3),
        ),
    ],
)
