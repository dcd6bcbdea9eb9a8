"""Recall at k: each sample looks for its own identity among the other samples, by cosine."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from paritygate.pipeline._support.arrays import Array, Arrays
from paritygate.pipeline.gate.metrics.base import Scores, Task, Unit, share
from paritygate.schemas.records import Label
from paritygate.schemas.verdict import Answer

RANKS = (1, 5)
GALLERY = 256  # with no labels, samples search within runs of this many, since the search is quadratic
_QUERIES_AT_ONCE = 256
_LONGEST = 4096  # with no labels, a longer vector is thinned out, since every sample's is kept


class Recall(Task):
    """With no labels, a sample looks for the reference's nearest neighbour."""

    def prepare(self) -> Sequence[str]:
        self.no_metric = "holds whole numbers" if self.discrete else None
        return ()

    def answer(self, outputs: Arrays, unit: Unit) -> Array:
        vector = np.nan_to_num(outputs[self.name].ravel().astype(np.float64)).clip(-1e30, 1e30)
        if not self.truth.labels and len(vector) > _LONGEST:
            vector = vector[np.random.default_rng(0).choice(len(vector), _LONGEST, replace=False)]
        return (vector / max(float(np.linalg.norm(vector)), 1e-30)).astype(np.float32)

    def labelled(self, label: Label, unit: Unit) -> str:
        return " ".join(label.values).casefold()

    def tally(self, answer: Array, truth: Array | str, unit: Unit) -> tuple[Array, Any]:
        return answer, truth

    def among_each_other(self, tallies: list[tuple[Array, Any]]) -> list[int | None]:
        """How many wrong samples are as near as the nearest right one; None where there is no right one."""
        runs = np.array_split(range(len(tallies)), 1 if self.truth.labels else -(-len(tallies) // GALLERY))
        return [rank for run in runs for rank in self._ranks([tallies[at] for at in run])]

    def _ranks(self, tallies: list[tuple[Array, Any]]) -> list[int | None]:
        vectors, truths = (np.stack(side) for side in zip(*tallies, strict=True))
        ranks: list[int | None] = []
        for start in range(0, len(vectors), _QUERIES_AT_ONCE):
            queries = np.arange(start, min(start + _QUERIES_AT_ONCE, len(vectors)))
            near, others = _cosines(vectors, queries), queries[:, None] != np.arange(len(vectors))
            if self.truth.labels:
                right = others & (truths[queries, None] == truths)
            else:
                wanted = np.where(others, _cosines(truths, queries), -np.inf)
                right = others & (wanted == wanted.max(1, keepdims=True))
            ahead = (others & ~right & (near >= np.where(right, near, -np.inf).max(1, keepdims=True))).sum(1)
            ranks += [int(count) if found else None for count, found in zip(ahead, right.any(1), strict=True)]
        return ranks

    def scores(self, tallies: Sequence[int | None]) -> Scores:
        ranks = [rank for rank in tallies if rank is not None]
        return {f"recall@{k}": share(sum(rank < k for rank in ranks), len(ranks)) for k in RANKS}

    def shown(self, answer: Array, unit: Unit) -> Answer:
        return Answer(text="")

    def shown_truth(self, truth: str, unit: Unit) -> Answer:
        return Answer(text=truth)


def _cosines(vectors: Array, queries: Array) -> Array:
    return vectors[queries].astype(np.float64) @ vectors.T
