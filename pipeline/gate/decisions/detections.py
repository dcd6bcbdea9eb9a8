"""Confident detections, row by row, before any non-maximum suppression."""

import numpy as np

from paritygate.pipeline._support.arrays import Array, Arrays
from paritygate.pipeline.gate.decisions.base import Choices, Decision
from paritygate.pipeline.gate.pair import Pair
from paritygate.pipeline.gate.subject import Subject

MIN_OVERLAP = 0.5


class Detections(Decision):
    unit = "detections"

    def __init__(self, subject: Subject) -> None:
        super().__init__(subject)
        assert subject.detections
        self._layout = subject.detections

    def compare(self, pair: Pair) -> Choices:
        layout = self._layout
        scores, got_scores = map(layout.confidences, pair.siblings)
        should, does = scores > layout.threshold, got_scores > layout.threshold
        displaced = should & does & (_overlap(*map(layout.corners, pair.siblings)) < MIN_OVERLAP)[:, None]
        tied = (np.abs(scores - layout.threshold) <= self.tie) & ~displaced
        return Choices.among(should | does, (should != does) | displaced, tied, np.abs(got_scores - scores))

    def class_at(self, axis: int, index: int) -> str | None:
        scores, names = self._layout.scores, self.subject.names
        is_a_score = (scores.output, scores.axis) == (self.subject.name, axis) and index in scores.indices
        return names[scores.indices.index(index)] if is_a_score and len(names) == len(scores.indices) else None

    def nothing_to_decide(self) -> str:
        return f"has no detection above its `threshold` of {self._layout.threshold:g} on any sample"

    def answers(self, pair: Pair) -> tuple[str, str]:
        return self._describe(pair.siblings[0]), self._describe(pair.siblings[1])

    def _describe(self, outputs: Arrays) -> str:
        scores = self._layout.confidences(outputs)
        return f"{np.sum(scores > self._layout.threshold)} detections, best score {scores.max():.3g}"


def _overlap(first: tuple[Array, Array], second: tuple[Array, Array]) -> Array:
    (first_low, first_high), (second_low, second_high) = first, second
    shared = np.maximum(np.minimum(first_high, second_high) - np.maximum(first_low, second_low), 0).prod(1)
    union = (first_high - first_low).prod(1) + (second_high - second_low).prod(1) - shared
    return np.divide(shared, union, out=np.ones_like(shared), where=union > 0)
