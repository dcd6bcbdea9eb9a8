"""A recurrent layer's last state, as a slice of its output sequence."""

import numpy as np
import onnx_ir as ir

from paritygate.pipeline.passes.base import Example, GraphPass, weights
from paritygate.pipeline.passes.graphs import Edit, attribute, nodes, operand, static_shape


def _repair(model: ir.Model) -> bool:
    changed = False
    for node in nodes(model, "LSTM", "GRU"):
        state = node.outputs[1] if len(node.outputs) > 1 else None
        shape = None if state is None else static_shape(state)
        unusual = attribute(node, "direction") == "reverse" or attribute(node, "layout") or any(node.inputs[4:5])
        if state is None or shape is None or unusual or not (state.uses() or state.is_graph_output()):
            continue
        directions, batch, width = shape
        is_one_step = (static_shape(operand(node, 0)) or [0])[0] == 1
        if (is_one_step and directions == 1) or not _is_as_exported(node.outputs[0], directions):
            continue  # a single step is its own last state, and RKNN crashes on the cut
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


def _is_as_exported(raw: ir.Value, directions: int) -> bool:
    """Whether the sequence is unused, or goes through the nodes that PyTorch's exporters put after it."""
    if not raw.uses():
        return True
    first, last = raw.consumers()[0], raw.consumers()[0].outputs[0]
    if directions == 1:
        return first.op_type in ("Squeeze", "Reshape") and _keeps_steps(raw, last)
    second = next(iter(last.consumers()), None)
    is_swap = first.op_type == "Transpose" and list(attribute(first, "perm", ())) == [0, 2, 1, 3]
    return is_swap and second is not None and second.op_type == "Reshape" and _keeps_steps(raw, second.outputs[0])


def _keeps_steps(raw: ir.Value, sequence: ir.Value) -> bool:
    before, after = static_shape(raw), static_shape(sequence)
    return not before or not after or after == [before[0], before[2], before[1] * before[3]]


PASS = GraphPass(
    summary="Cuts an LSTM's or GRU's last state from its sequence.",
    trigger=["LSTM", "GRU"],
    edit=_repair,
    examples=[
        Example(
            """(float[1,4,3] x) => (float[1,1,2] y) {
                t = Tanh(x) steps = Transpose<perm=[1,0,2]>(t) all, y = LSTM<hidden_size=2>(steps, w, r)
            }""",
            {"w": weights(1, 8, 3), "r": weights(1, 8, 2)},
        ),
        Example(
            """(float[1,4,3] x) => (float[2,1,2] y) {
                t = Tanh(x) steps = Transpose<perm=[1,0,2]>(t)
                all, y = GRU<hidden_size=2, direction="bidirectional", linear_before_reset=1>(steps, w, r)
            }""",
            {"w": weights(2, 6, 3), "r": weights(2, 6, 2)},
        ),
    ],
)
