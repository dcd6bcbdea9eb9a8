"""Each sample's nearest neighbour among the other samples, by cosine."""

from functools import cached_property

import numpy as np

from paritygate.pipeline._support.arrays import Array, evenly
from paritygate.pipeline.gate.decisions.base import Choices, Decision
from paritygate.pipeline.gate.pair import Pair

MAX_GALLERY = 200  # the comparison is quadratic


class Embedding(Decision):
    unit = "nearest neighbours"

    @cached_property
    def _outcomes(self) -> dict[int, tuple[bool, bool]]:
        """By a sample's index, whether its neighbour changed, and whether the new one ties with the old."""
        if len(self.subject.pairs) < 3:
            return {}
        gallery = (self.subject.pairs[position] for position in evenly(range(len(self.subject.pairs)), MAX_GALLERY))
        indices, *sides = zip(*((one.index, one.reference, one.reference + one.error) for one in gallery), strict=True)
        expected, got = map(_similarities, sides)
        picked = np.nanargmax(got, axis=1)
        behind = np.nanmax(expected, axis=1) - expected[np.arange(len(picked)), picked]
        tie = self.margin * (1 - np.nanmean(expected))
        return {index: (gap > 0, gap <= tie) for index, gap in zip(indices, behind, strict=True)}

    def compare(self, pair: Pair) -> Choices:
        outcome = self._outcomes.get(pair.index)
        changed, tied = np.array([outcome] if outcome else [], bool).reshape(-1, 2).T
        return Choices.of(changed, tied, np.zeros(len(changed)))

    def nothing_to_decide(self) -> str:
        return "has fewer than three samples to find a nearest neighbour among"


def _similarities(samples: tuple[Array, ...]) -> Array:
    vectors = np.stack([sample.ravel() for sample in samples])
    vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-30)
    similarities = vectors @ vectors.T
    np.fill_diagonal(similarities, np.nan)
    return similarities
