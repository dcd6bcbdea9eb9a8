"""Whether an output follows its input, however flat it is."""

import numpy as np

from paritygate.pipeline._support.arrays import rms
from paritygate.pipeline.gate.checks.base import Check, Figure
from paritygate.pipeline.gate.decisions.base import Decision
from paritygate.pipeline.gate.pair import Pair
from paritygate.pipeline.gate.statistics import undiluted
from paritygate.pipeline.gate.subject import Subject

# An output that varies less than this share of its size is too flat for any 16-bit runtime to follow.
VARIATION_FLOOR = 0.002


class VariationError(Check):
    """The error less its part that all samples share, on the true spread. An output that ignores its input scores 1."""

    name = "max_variation_error"
    fewest_samples = 2

    def __init__(self, subject: Subject, decision: Decision | None) -> None:
        super().__init__(subject, decision)
        self._sum = np.zeros_like(self.profile.mean)
        self._seen = np.zeros_like(self.profile.counts)
        self._squares = 0.0
        self._errors: list[float] = []

    def add(self, pair: Pair) -> None:
        self._sum += pair.error
        self._seen += True if pair.compared is None else pair.compared
        self._squares += pair.rms_error**2 * pair.count
        self._errors.append(pair.rms_error)

    def result(self) -> Figure:
        shared = np.sum(self._sum**2 / np.maximum(self._seen, 1))
        varying = np.sqrt(max(1 - shared / self._squares, 0)) if self._squares else 0.0
        spread = max(self.profile.spread, VARIATION_FLOOR * self.profile.scale) or 1.0
        errors = np.array(self._errors) * varying / spread
        # `max_error` does this for an output whose yardstick is its true spread.
        is_flat = spread < self.profile.yardstick
        return Figure(undiluted(errors, self.limit)[0] if is_flat else rms(errors))
