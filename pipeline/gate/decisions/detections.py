"""Confident detections, row by row, before any non-maximum suppression."""

import numpy as np

from paritygate.pipeline._support.arrays import Arrays
from paritygate.pipeline.gate.decisions.base import Choices, Decision
from paritygate.pipeline.gate.pair import Pair
from paritygate.pipeline.gate.subject import Subject
from paritygate.pipeline.runtime.detections import iou

MIN_OVERLAP = 0.5


class Detections(Decision):
    unit = "detections"

    def __init__(self, subject: Subject) -> None:
        super().__init__(subject)
        assert subject.detections
        self._layout = subject.detections

    def compare(self, pair: Pair) -> Choices:
        layout, sides = self._layout, (pair.sample.expected, pair.sample.got)
        scores, got_scores = map(layout.confidences, sides)
        should, does = scores > layout.threshold, got_scores > layout.threshold
        displaced = (
            should & does & (iou(layout.corners(sides[0]), layout.corners(sides[1]), 1.0) < MIN_OVERLAP)[:, None]
        )
        counted = should | does
        if (compared := pair.sample.compared.get(layout.scores.output)) is not None:
            counted &= layout.scores.table(compared).any(1, keepdims=True)
        tied = (np.abs(scores - layout.threshold) <= self.tie) & ~displaced
        return Choices.of(((should != does) | displaced)[counted], tied[counted], np.abs(got_scores - scores)[counted])

    def class_at(self, axis: int, index: int) -> str | None:
        scores, names = self._layout.scores, self.subject.names
        is_a_score = (scores.output, scores.axis) == (self.subject.name, axis) and index in scores.indices
        return names[scores.indices.index(index)] if is_a_score and len(names) == len(scores.indices) else None

    def nothing_to_decide(self) -> str:
        return f"has no detection above its `threshold` of {self._layout.threshold:g} on any sample"

    def answers(self, pair: Pair) -> tuple[str, str]:
        return self._describe(pair.sample.originals[0]), self._describe(pair.sample.originals[1])

    def _describe(self, outputs: Arrays) -> str:
        if not outputs[self._layout.scores.output].size:
            return "0 detections"
        scores = self._layout.confidences(outputs)
        return f"{np.sum(scores > self._layout.threshold)} detections, best score {scores.max():.3g}"
