"""pnnx 20261020 runs the graph on integers of its own, and crashes when they overrun a small embedding table."""

import numpy as np
import onnx_ir as ir

from paritygate.pipeline.graphs import Edit, attribute, constant, nodes

MIN_ROWS = 16


def apply(model: ir.Model) -> bool:
    changed = False
    for node in nodes(model, "Gather"):
        table = constant(node.inputs[0])
        looked_up = table is not None and constant(node.inputs[1]) is None and attribute(node, "axis", 0) == 0
        if table is not None and looked_up and table.ndim == 2 and table.dtype == np.float32 and len(table) < MIN_ROWS:
            node.replace_input_with(0, Edit(node).weight(np.pad(table, [(0, MIN_ROWS - len(table)), (0, 0)])))
            changed = True
    return changed
