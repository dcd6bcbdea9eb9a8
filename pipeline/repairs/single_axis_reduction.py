"""pnnx 20261020 turns a reduction whose one axis is given as an input into a no-op. Naming the axis twice cures it."""

import numpy as np
import onnx_ir as ir

from paritygate.pipeline.graphs import Edit, constant_input, nodes


def apply(model: ir.Model) -> bool:
    changed = False
    for node in nodes(model, "ReduceSum", "ReduceMean"):
        axes = constant_input(node, 1)
        if axes is not None and axes.size == 1:
            node.replace_input_with(1, Edit(node).weight(np.repeat(axes.ravel(), 2)))
            changed = True
    return changed
