"""Top-k and sorting, by counting how many values beat each one.

That compares every pair, so a long line is played as a tournament: each group sends on its best k.
"""

import math

import numpy as np

from paritygate.pipeline.passes.base import Example, GraphPass, integers
from paritygate.pipeline.passes.lowerings.reductions import LARGEST
from paritygate.pipeline.passes.tensors import FLOAT, INT64, Call, NotLowerable, Tensor, arange_along, lower

MAX_PAIRS = 2**25  # in one round
_LEAST_GROUP = 32


def _top(call: Call) -> list[Tensor]:
    axis, wanted = call.setting("axis", -1), int(call[1].array.item())
    moved = call[0].move(axis, -1)
    count, lines = moved.shape[-1], math.prod(moved.shape[:-1])
    scores = moved.reshape(lines, count).cast(FLOAT).apply("Clip", -LARGEST, LARGEST)
    scores = scores if call.setting("largest", 1) else -scores
    places = call.constant(np.arange(lines * count).reshape(lines, count))
    while True:
        left = scores.shape[1]
        groups = -(-left // max(2 * wanted, _LEAST_GROUP))
        size = max(-(-left // groups), wanted)
        scores, places = scores.pad(1, 0, groups * size - left, -LARGEST), places.pad(1, 0, groups * size - left)
        best = _best(scores.reshape(lines * groups, size), wanted).reshape(lines, -1)
        scores, places = scores.reshape(-1).take(best, 0), places.reshape(-1).take(best, 0)
        if groups == 1:
            break
    results = moved.reshape(-1).take(places, 0), places - arange_along(lines, 0, 2) * count
    return [one.reshape(*moved.shape[:-1], wanted).move(-1, axis) for one in results]


def _best(scores: Tensor, wanted: int) -> Tensor:
    """The flat indices of each row's highest scores, highest first. Of equal scores the earlier comes first."""
    rows, size = scores.shape
    if rows * size * size > MAX_PAIRS:
        raise NotLowerable
    beats = (scores.reshape(rows, 1, size) > scores.reshape(rows, size, 1)).cast(FLOAT)
    earlier = np.tri(size, k=-1, dtype=np.float32)[None]
    ranks = (beats + (1 - beats - beats.move(1, 2)) * earlier).reduce("Sum", 2).reshape(rows, 1, size)
    has_rank = (1 - abs(ranks - arange_along(wanted, 1, 3, np.float32))).apply("Relu")
    within = (has_rank * arange_along(size, 2, 3, np.float32)).reduce("Sum", 2, keep=False)
    return within.cast(INT64) + arange_along(rows, 0, 2) * size


PASS = GraphPass(
    summary="`topk` and `sort`. They take about 4 × k comparisons for each value, up to 33 million in a round.",
    trigger=["TopK"],
    edit=lambda model: lower(model, {"TopK": _top}),
    examples=[
        Example(
            "(float[2,70] x) => (float[2,3] y, int64[2,3] at) { y, at = TopK(x, k) }", {"k": integers(3)}, opset=18
        ),
        Example(
            "(float[1,5,2] x) => (float[1,5,2] y, int64[1,5,2] at) { y, at = TopK<axis=1, largest=0>(x, k) }",
            {"k": integers(5)},
            opset=18,
        ),
    ],
)
