"""Writing to indices, as `scatter`, `index_add`, `index_put` and `fold` do, turned into reading from them.

All are brought to one form: lines × places × values, with an index for each line and update.
"""

import math

import numpy as np

from paritygate.pipeline._support.arrays import Array
from paritygate.pipeline.passes.base import Example, GraphPass, assume, integers
from paritygate.pipeline.passes.lowerings.gathers import flat_indices, non_negative, row_numbers
from paritygate.pipeline.passes.tensors import FLOAT, INT64, Call, Lowering, NotLowerable, Tensor, arange_along, lower
from paritygate.pipeline.passes.windows import windows_of

MAX_PAIRS = 2**24  # of an update and a place, where the indices are computed
FINITE = "The values that are added at computed indices are finite."
_COMBINED = {
    "add": ("Sum", "Add", 0.0),
    "mul": ("Prod", "Mul", 1.0),
    "max": ("Max", "Max", -np.inf),
    "min": ("Min", "Min", np.inf),
}


def _elements(call: Call) -> Tensor:
    data, axis = call[0], call.setting("axis", 0) % call[0].rank
    if any(call[1].shape[other] != length for other, length in enumerate(data.shape) if other != axis):
        places = flat_indices(data, call[1], axis).reshape(1, -1)
        return _scattered(call, data.reshape(1, -1, 1), places, call[2].reshape(1, -1, 1)).reshape(*data.shape)
    moved, indices, updates = (call[at].move(axis, -1) for at in range(3))
    count, lines = moved.shape[-1], math.prod(moved.shape[:-1])
    indices = non_negative(indices.reshape(lines, -1), count)
    result = _scattered(call, moved.reshape(lines, count, 1), indices, updates.reshape(lines, -1, 1))
    return result.reshape(*moved.shape).move(-1, axis)


def _rows(call: Call) -> Tensor:
    data, depth = call[0], call[1].shape[-1]
    indices, width = row_numbers(call[1], data.shape[:depth]).reshape(1, -1), math.prod(data.shape[depth:])
    return _scattered(call, data.reshape(1, -1, width), indices, call[2].reshape(1, -1, width)).reshape(*data.shape)


def _fold(call: Call) -> Tensor:
    lengths, kernel = call[1].array.tolist(), call[2].array.tolist()
    ends = call.setting("pads", [0] * 2 * len(kernel))[len(kernel) :]
    single = windows_of(call.node, lengths, [1] * len(kernel), kernel)
    counts = [(end - one.after) // one.stride + 1 for one, end in zip(single, ends, strict=True)]
    places = np.pad(np.arange(math.prod(lengths)).reshape(lengths), (0, 1), constant_values=-1)
    for axis, one in reversed(list(enumerate(windows_of(call.node, lengths, counts, kernel)))):
        places = places.take(np.where(one.inside, one.taps, -1).T, axis)
    places = places.transpose(*range(0, places.ndim, 2), *range(1, places.ndim, 2)).ravel()
    columns = call[0].reshape(-1, len(places)).pad(1, 0, 1)
    summed = columns.take(_sources(places, math.prod(lengths)), 1).reduce("Sum", 2, keep=False)
    return summed.reshape(call[0].shape[0], -1, *lengths)


def _sources(places: Array, count: int) -> Array:
    """For each of `count` destinations, the indices of its updates, padded with the number of updates."""
    order = np.argsort(places, kind="stable")[(places < 0).sum() :]
    turn = np.arange(len(order)) - np.searchsorted(places[order], places[order])
    sources = np.full((count, turn.max(initial=0) + 1), len(places))
    sources[places[order], turn] = order
    return sources


def _scattered(call: Call, data: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    (lines, count, width), number, reduction = data.shape, indices.shape[1], call.setting("reduction", "none")
    own = np.arange(lines * count).reshape(lines, count)
    both = call.join([data.reshape(-1, width), updates.reshape(-1, width)], 0)
    if reduction != "none" and data.dtype != FLOAT:
        raise NotLowerable
    if indices.is_fixed and reduction == "none":
        np.put_along_axis(own, indices.array, own.size + np.arange(lines * number).reshape(lines, number), 1)
        return both.take(own, 0)
    if indices.is_fixed:
        kind, combined, neutral = _COMBINED[reduction]
        sources = _sources((indices.array + own[:, :1]).ravel(), own.size)
        arrived = updates.reshape(-1, width).pad(0, 0, 1, neutral).take(sources, 0).reduce(kind, 1)
        return data.apply(combined, arrived.reshape(*data.shape))
    if lines * count * number * (1 if reduction in ("none", "add") else width) > MAX_PAIRS:
        raise NotLowerable
    hits = indices.reshape(lines, 1, number).equals(arange_along(count, 1, 3))
    if reduction == "none":
        last = (hits.cast(INT64) * (arange_along(number, 2, 3) + 1)).reduce("Max", 2, keep=False)
        return both.take((last > 0).choose(last + (arange_along(lines, 0, 2) * number + own.size - 1), own), 0)
    if reduction == "add":
        assume(call.node, FINITE)
        return data + hits.cast(FLOAT) @ updates
    kind, combined, neutral = _COMBINED[reduction]
    arrived = hits.reshape(lines, count, number, 1).choose(updates.reshape(lines, 1, number, width), neutral)
    return data.apply(combined, arrived.reduce(kind, 2, keep=False))


_LOWERINGS: dict[str, Lowering] = {"ScatterElements": _elements, "ScatterND": _rows, "Col2Im": _fold}

PASS = GraphPass(
    summary="`scatter`, `index_add`, `index_put` and `fold`. With computed indices, up to 16 million updates × places.",
    trigger=_LOWERINGS,
    edit=lambda model: lower(model, _LOWERINGS),
    examples=[
        *(
            Example(
                f"""(float[2,5] x, int64[2,3] at, float[2,3] new) => (float[2,5] y) {{
                    y = ScatterElements<axis=1, reduction="{reduction}">(x, at, new)
                }}""",
                opset=18,
                integers=range(-5, 5),
                infinities=() if reduction == "add" else (np.inf, -np.inf),
            )
            for reduction in ("none", "add", "max")
        ),
        Example(
            '(float[4,2] x, float[3,2] new) => (float[4,2] y) { y = ScatterND<reduction="add">(x, at, new) }',
            {"at": integers(3, 1, -1).reshape(3, 1)},
            opset=18,
        ),
        Example(
            "(float[1,8,6] x) => (float[1,2,4,3] y) { y = Col2Im<pads=[1,0,1,0], strides=[2,1]>(x, size, kernel) }",
            {"size": integers(4, 3), "kernel": integers(2, 2)},
            opset=18,
        ),
    ],
    conditions=[FINITE],
)
