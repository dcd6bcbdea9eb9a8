"""Lists of tensors whose length is fixed, as `hstack` and `tensor_split` export them: each item becomes a tensor."""

from itertools import pairwise

import numpy as np
import onnx_ir as ir

from paritygate.pipeline.passes.base import Example, GraphPass, integers
from paritygate.pipeline.passes.folding import fold
from paritygate.pipeline.passes.lowerings.branches import inlined
from paritygate.pipeline.passes.tensors import Call, Lowering, NotLowerable, Tensor, lower


def _items(sequence: Tensor) -> list[Tensor]:
    call, node = sequence.call, sequence.value.producer()
    if node is None:
        raise NotLowerable
    maker, operands = Call(node), [Tensor(value, call) for value in node.inputs if value]
    if node.op_type in ("SequenceConstruct", "SequenceEmpty"):
        return operands
    if node.op_type == "SequenceInsert":
        items = _items(operands[0])
        items.insert(operands[2].array.item() if operands[2:] else len(items), operands[1])
        return items
    if node.op_type == "SequenceMap" and len(operands) == 1:
        body, place = maker.setting("body"), node.outputs.index(sequence.value)
        return [inlined(call, body, {body.inputs[0]: item})[place] for item in _items(operands[0])]
    if node.op_type != "SplitToSequence":
        raise NotLowerable
    values, axis, lengths = operands[0], maker.setting("axis", 0), operands[1].array if operands[1:] else np.array(1)
    total = values.shape[axis]
    if not operands[1:] and not maker.setting("keepdims", 1):
        return [values.take(np.array(place), axis) for place in range(total)]
    ends = np.cumsum([0, *lengths]).tolist() if lengths.ndim else [*range(0, total, lengths.item()), total]
    return [values.slice(axis, start, end) for start, end in pairwise(ends)]


def _joined(call: Call) -> Tensor:
    items, axis = _items(call[0]), call.setting("axis")
    return call.join(
        [one.apply("Unsqueeze", integers(axis)) if call.setting("new_axis") else one for one in items], axis
    )


_LOWERINGS: dict[str, Lowering] = {
    "SequenceAt": lambda call: _items(call[0])[call[1].array.item()],
    "ConcatFromSequence": _joined,
}


def _repair(model: ir.Model) -> bool:
    if changed := lower(model, _LOWERINGS):
        fold(model)  # the shapes that follow a list were not known
    return changed


PASS = GraphPass(
    summary="Lists of tensors, as `hstack`, `vstack` and `tensor_split` make them.",
    trigger=_LOWERINGS,
    edit=_repair,
    examples=[
        Example(
            f"(float[2,5] x) => (float[{shape}] y) {{ {body} }}",
            {"two": np.array(2, np.int64), "last": np.array(-1, np.int64)},
            opset=18,
        )
        for shape, body in [
            ("2,1", "pieces = SplitToSequence<axis=1>(x, two) y = SequenceAt(pieces, last)"),
            ("5,2", "rows = SplitToSequence<keepdims=0>(x) y = ConcatFromSequence<axis=-1, new_axis=1>(rows)"),
            (
                "4,5",
                """t = Tanh(x) one = SequenceConstruct(x) both = SequenceInsert(one, t)
                each = SequenceMap<body = f (float[2,5] a) => (float[2,5] b) { b = Neg(a) }>(both)
                y = ConcatFromSequence<axis=0>(each)""",
            ),
        ]
    ],
)
