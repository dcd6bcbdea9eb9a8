"""Confident detections of a dense head, anchor by anchor, before any non-maximum suppression."""

from collections.abc import Sequence

import numpy as np

from paritygate.pipeline.arrays import Array
from paritygate.pipeline.gate.decisions.base import Decision, Tally, pairs

DEFAULT_THRESHOLD = 0.25
MIN_OVERLAP = 0.5


class Detections(Decision):
    @property
    def threshold(self) -> float:
        return DEFAULT_THRESHOLD if self.settings.threshold is None else self.settings.threshold

    def _split(self, sample: Array) -> tuple[Array, Array]:
        if sample.ndim < 2:
            raise self.misfit("needs an axis of anchors and an axis of values")
        axis = self.axis(-1 if sample.shape[-1] <= sample.shape[-2] else -2)
        rows = np.moveaxis(sample, axis, -1).reshape(-1, sample.shape[axis])
        boxes = rows[:, slice(*self.settings.boxes or (0, 4))]
        scores = rows[:, slice(*self.settings.scores or (4, None))]
        if boxes.shape[1] != 4 or not scores.size:
            raise self.misfit(f"does not hold four box values and a score along axis {axis}")
        return boxes, scores

    def tally(self, reference: Sequence[Array], candidate: Sequence[Array], margin: float) -> Tally:
        tally = Tally()
        for expected, got in pairs(reference, candidate):
            (boxes, scores), (got_boxes, got_scores) = self._split(expected), self._split(got)
            should, does = scores > self.threshold, got_scores > self.threshold
            moved = should & does & (self._overlap(boxes, got_boxes) < MIN_OVERLAP)[:, None]
            tally.add(should | does, (should != does) | moved, (np.abs(scores - self.threshold) <= margin) & ~moved)
        return tally

    def _overlap(self, first: Array, second: Array) -> Array:
        (first_low, first_high), (second_low, second_high) = self._corners(first), self._corners(second)
        shared = np.maximum(np.minimum(first_high, second_high) - np.maximum(first_low, second_low), 0).prod(1)
        union = (first_high - first_low).prod(1) + (second_high - second_low).prod(1) - shared
        return np.divide(shared, union, out=np.ones_like(shared), where=union > 0)

    def _corners(self, boxes: Array) -> tuple[Array, Array]:
        one, other = boxes[:, :2], boxes[:, 2:]
        if self.settings.box_format == "cxcywh":
            one, other = one - other / 2, one + other / 2
        return np.minimum(one, other), np.maximum(one, other)

    def answer(self, sample: Array) -> str:
        scores = self._split(sample)[1]
        return f"{np.sum(scores > self.threshold)} detections, best score {scores.max():.3g}"
