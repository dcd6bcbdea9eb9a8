"""pnnx 20261020 gives an LSTM's or GRU's whole sequence in place of its last state. The state is cut from that."""

import numpy as np
import onnx_ir as ir

from paritygate.pipeline.graphs import Edit, attribute, nodes, static_shape


def apply(model: ir.Model) -> bool:
    changed = False
    for node in nodes(model, "LSTM", "GRU"):
        state = node.outputs[1] if len(node.outputs) > 1 else None
        shape = None if state is None else static_shape(state)
        unusual = attribute(node, "direction") == "reverse" or attribute(node, "layout") or any(node.inputs[4:5])
        if state is None or shape is None or unusual or not (state.uses() or state.is_graph_output()):
            continue
        directions, batch, width = shape
        edit, node.outputs[0].name = Edit(node), node.outputs[0].name or f"{node.name}_steps"
        steps = _sequence(node.outputs[0], directions, [-1, batch, directions * width], edit)
        last = edit.sliced(steps, 0, -1, np.iinfo(np.int64).max)
        if directions == 2:
            backward = edit.sliced(edit.sliced(steps, 0, 0, 1), 2, width, 2 * width)
            last = edit.add("Concat", edit.sliced(last, 2, 0, width), backward, axis=0)
        edit.redirect(state, last)
        changed = True
    return changed


def _sequence(raw: ir.Value, directions: int, shape: list[int], edit: Edit) -> ir.Value:
    """Steps × batch × values, through the very nodes that pnnx folds into its layer."""
    if not raw.uses():
        if directions == 1:
            return edit.along("Squeeze", raw, 1)
        return edit.reshaped(edit.transposed(raw, [0, 2, 1, 3]), shape)
    for _ in range(directions):
        raw = raw.consumers()[0].outputs[0]
    return raw
