"""A recurrent layer over packed sequences, as forward layers that take no lengths.

What a forward layer computes within a sequence does not depend on the padding after it. So the backward direction runs
forwards too, on each sequence reversed within its own length.
"""

import numpy as np
import onnx_ir as ir

from paritygate.pipeline.passes.base import Example, GraphPass, assume, integers, weights
from paritygate.pipeline.passes.folding import fold, infer
from paritygate.pipeline.passes.graphs import WHOLE, nodes
from paritygate.pipeline.passes.tensors import FLOAT, Call, NotLowerable, Tensor, lower

PADDING = "The padding of a packed sequence is finite, and in fp16 a sequence has at most 2,048 steps."
_KINDS = ("LSTM", "GRU", "RNN")
_SHUT = 1000.0  # far past where a sigmoid saturates, and within fp16's range


def _repair(model: ir.Model) -> bool:
    if changed := lower(model, dict.fromkeys(_KINDS, _without_lengths)):
        lower(model, {"TopK": _sort_of_one})
        fold(model)
    return changed


def _sort_of_one(call: Call) -> list[Tensor] | None:
    """`enforce_sorted=False` sorts the batch by length, even if it holds one sequence."""
    return [call[0], call.constant(integers(0))] if call[0].shape == [1] else None


def _without_lengths(call: Call) -> list[Tensor] | None:
    if not (lengths := call.optional(4)):
        return None
    if call.setting("layout") or call.setting("clip") or call.setting("activation_alpha") or call.optional(7):
        raise NotLowerable
    # Each step's distance from its sequence's last one, as batch × steps × 1.
    steps = call[0].apply("Transpose", perm=[1, 0, 2])
    places = _places(steps)
    left = _exact(_exact(lengths.cast(FLOAT).apply("Reshape", integers(-1, 1, 1)) - 1) - places)
    inside, at_end = _exact(left + 1).apply("Clip", 0, 1), _is_zero(left)
    sides, directions = [], call.setting("direction", "forward")
    for side in range(call[1].shape[0]):
        mirror = _is_zero(_exact(left - _turned(places))) if side or directions == "reverse" else None
        sequence, cell = _forward(call, mirror @ steps if mirror else steps * inside, inside, side)
        last = (_turned(at_end) @ sequence).apply("Transpose", perm=[1, 0, 2])
        sequence = (mirror @ sequence if mirror else sequence * inside).apply("Transpose", perm=[1, 0, 2])
        sides.append((_along_directions("Unsqueeze", sequence), last, cell))
    assume(call.node, PADDING)
    results = list(zip(*sides, strict=True))[: 3 if call.is_used(2) else 2]
    return [call.op("Concat", *one, axis=int(not at)) if len(one) > 1 else one[0] for at, one in enumerate(results)]


def _places(steps: Tensor) -> Tensor:
    """0, 1, 2 and so on, as 1 × steps × 1."""
    if steps.value.shape is not None and isinstance(count := steps.value.shape[1], int):
        return steps.call.constant(np.arange(count, dtype=np.float32).reshape(1, -1, 1))
    counted = steps.call.op("Range", 0, steps.apply("Shape").apply("Gather", np.array(1, np.int64)), 1)
    return counted.cast(FLOAT).apply("Reshape", integers(1, -1, 1))


def _exact(values: Tensor) -> Tensor:
    if node := values.value.producer():
        node.doc_string = WHOLE
    return values


def _turned(values: Tensor) -> Tensor:
    return values.apply("Transpose", perm=[0, 2, 1])


def _along_directions(op_type: str, values: Tensor) -> Tensor:
    result = values.call.edit.along(op_type, values.value, 1)
    infer(values.call.edit.made[-1])
    return Tensor(result, values.call)


def _is_zero(whole_numbers: Tensor) -> Tensor:
    return (1 - abs(whole_numbers)).apply("Relu")


def _forward(call: Call, steps: Tensor, inside: Tensor, side: int) -> tuple[Tensor, Tensor]:
    """One direction's outputs, as batch × steps × values, and an LSTM's last cell."""
    settings = {name: one.value for name, one in call.node.attributes.items() if name != "direction"}
    if names := settings.get("activations"):
        count = len(names) // call[1].shape[0]
        settings["activations"] = list(names[side * count : (side + 1) * count])
    from_input, from_state, bias, state, cell = (
        one and one.apply("Slice", integers(side), integers(side + 1), integers(0))
        for one in map(call.optional, (1, 2, 3, 5, 6))
    )
    if call.is_used(2):  # the padding must leave the cell alone, so one more input shuts its gates there
        gates = np.repeat(np.array([-_SHUT, 0, _SHUT, 0], np.float32), call[2].shape[-1]).reshape(1, -1, 1)
        from_input, steps = call.op("Concat", from_input, gates, axis=2), call.op("Concat", steps, 1 - inside, axis=2)
    operands = [steps.apply("Transpose", perm=[1, 0, 2]), from_input, from_state, bias, None, state, cell]
    while operands[-1] is None:
        operands.pop()
    outputs = call.op_with_outputs(call.node.op_type, operands, settings, 3 if call.node.op_type == "LSTM" else 2)
    return _along_directions("Squeeze", outputs[0]).apply("Transpose", perm=[1, 0, 2]), outputs[-1]


def _example(kind: str, gates: int, direction: str, steps: str) -> Example:
    sides = 1 + (direction == "bidirectional")
    cell = (f", float[{sides},2,2] c", ", c", ", first") if kind == "LSTM" else ("", "", "")
    return Example(
        f"""(float[{steps},2,3] x, int32[1,2] n) => (float[{steps},{sides},2,2] y, float[{sides},2,2] h{cell[0]}) {{
            t = Tanh(x) size = Shape<end=1>(x) most = Cast<to=6>(size) row = Squeeze(n) lengths = Min(row, most)
            y, h{cell[1]} = {kind}<hidden_size=2, direction="{direction}">(t, w, r, b, lengths, first{cell[2]})
        }}""",
        {
            "w": weights(sides, 2 * gates, 3),
            "r": weights(sides, 2 * gates, 2),
            "b": weights(sides, 4 * gates),
            "first": weights(sides, 2, 2),
        },
        integers=range(1, 5),
    )


PASS = GraphPass(
    summary="Writes an `LSTM`, `GRU` or `RNN` over packed sequences as layers that take no lengths.",
    trigger=lambda model: any(any(node.inputs[4:5]) for node in nodes(model, *_KINDS)),
    edit=_repair,
    examples=[
        _example("LSTM", 4, "bidirectional", "4"),
        _example("GRU", 3, "forward", "4"),
        _example("RNN", 1, "reverse", "steps"),
    ],
    conditions=[PADDING],
)
