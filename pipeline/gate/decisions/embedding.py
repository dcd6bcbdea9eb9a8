"""Each sample's nearest neighbour among the other samples, by cosine."""

from collections.abc import Sequence

import numpy as np

from paritygate.pipeline.arrays import Array, evenly
from paritygate.pipeline.gate.decisions.base import Decision, Tally

MAX_GALLERY = 200  # the comparison is quadratic


class Embedding(Decision):
    def tally(self, reference: Sequence[Array], candidate: Sequence[Array], margin: float) -> Tally | None:
        if len(reference) < 3:
            return None
        expected, got = _similarities(reference), _similarities(candidate)
        picked = np.nanargmax(got, axis=1)
        behind = np.nanmax(expected, axis=1) - expected[np.arange(len(picked)), picked]
        tally = Tally()
        tally.add(np.ones(len(picked), bool), behind > 0, behind <= margin * (1 - np.nanmean(expected)))
        return tally


def _similarities(samples: Sequence[Array]) -> Array:
    vectors = np.stack([sample.ravel() for sample in evenly(samples, MAX_GALLERY)]).astype(np.float64)
    vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-30)
    similarities = vectors @ vectors.T
    np.fill_diagonal(similarities, np.nan)
    return similarities
