"""Operators that only move values about, as slices, lookups and joins."""

import math
from itertools import pairwise

import numpy as np

from paritygate.pipeline.passes.base import Example, GraphPass, integers
from paritygate.pipeline.passes.folding import evaluator
from paritygate.pipeline.passes.tensors import FLOAT, Call, Lowering, NotLowerable, Tensor, lower


def padded(call: Call) -> Tensor:
    """A Pad node's result, by joining blocks on or by looking values up."""
    values, mode = call[0], call.setting("mode", "constant")
    axes = given.array.tolist() if (given := call.optional(3)) else range(values.rank)
    filling = fill.array.item() if (fill := call.optional(2)) and fill.array.size else 0
    for axis, (before, after) in zip(axes, call[1].array.reshape(2, -1).T.tolist(), strict=True):
        if mode == "constant":
            values = values.pad(axis, before, after, filling)
        else:
            kept = np.arange(max(-before, 0), values.shape[axis] - max(-after, 0))
            values = values.take(np.pad(kept, (max(before, 0), max(after, 0)), mode), axis)
    return values


def _slice(call: Call) -> Tensor:
    values, starts = call[0], call[1].array.tolist()
    axes = given.array.tolist() if (given := call.optional(3)) else range(len(starts))
    steps = given.array.tolist() if (given := call.optional(4)) else [1] * len(starts)
    for axis, start, end, step in zip(axes, starts, call[2].array.tolist(), steps, strict=True):
        if not len(places := np.arange(values.shape[axis])[start:end:step]):
            raise NotLowerable
        values = values.take(places, axis)
    return values


def _split(call: Call) -> list[Tensor]:
    axis = call.setting("axis", 0)
    parts = [Tensor(one, call) for one in call.node.outputs]
    ends = np.cumsum([0, *(0 if one.is_empty else one.shape[axis] for one in parts)]).tolist()
    return [call[0].slice(axis, start, end) for start, end in pairwise(ends)]


def _tile(call: Call) -> Tensor:
    values = call[0]
    for axis, count in enumerate(call[1].array.tolist()):
        values = values.take(np.tile(np.arange(values.shape[axis]), count), axis)
    return values


def _triangle(call: Call) -> Tensor:
    offset = int(given.array.item()) if (given := call.optional(1)) else 0
    kept = (np.triu if call.setting("upper", 1) else np.tril)(np.ones(call[0].shape[-2:], bool), offset)
    return call.constant(kept).choose(call[0], 0)


def _as_lookup(call: Call) -> Tensor:
    """Runs the node on the indices of its input's values, and gathers by the result."""
    values = call[0]
    if values.dtype != FLOAT or math.prod(values.shape) > 2**24:
        raise NotLowerable
    places = np.arange(math.prod(values.shape), dtype=np.float32).reshape(values.shape)
    return values.reshape(-1).take(evaluator(call.node)([places, *(one.array for one in call.operands[1:])])[0], 0)


_LOWERINGS: dict[str, Lowering] = {
    "Pad": padded,
    "Slice": _slice,
    "Split": _split,
    "Tile": _tile,
    "Trilu": _triangle,
    "Gather": lambda call: call[0].take(call[1].array, call.setting("axis", 0)),
    "Dropout": lambda call: None if call.is_used(1) or ((mode := call.optional(2)) and mode.array) else call[0],
    **dict.fromkeys(["ReverseSequence", "DepthToSpace", "SpaceToDepth"], _as_lookup),
}

PASS = GraphPass(
    summary="Padding of any mode and sign, slices in steps, `flip`, `repeat`, `tril` and `triu`.",
    trigger=_LOWERINGS,
    edit=lambda model: lower(model, _LOWERINGS),
    examples=[
        Example(
            f"(float[2,4] x) => (float[{shape}] y) {{ y = {line} }}",
            {
                "pads": integers(1, -1, 0, 2),
                "last": integers(-1),
                "far": integers(-99),
                "back": integers(-2),
                "two": integers(2, 3),
            },
            opset=19,
        )
        for shape, line in [
            ("3,5", 'Pad<mode="reflect">(x, pads)'),
            ("3,5", "Pad(x, pads)"),
            ("2,2", "Slice(x, last, far, last, back)"),
            ("4,12", "Tile(x, two)"),
            ("2,4", "Trilu<upper=0>(x)"),
            ("2,4", "ReverseSequence<batch_axis=0, time_axis=1>(x, two)"),
        ]
    ],
)
