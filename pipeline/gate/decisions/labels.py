"""Thresholded scores. Only labels that either side switches on are counted."""

from collections.abc import Sequence

import numpy as np

from paritygate.pipeline.arrays import Array
from paritygate.pipeline.gate.decisions.base import Decision, Tally, pairs

LOGITS_PER_PROBABILITY = 4.0  # the sigmoid's inverse slope at 0.5


class Labels(Decision):
    @property
    def threshold(self) -> float:
        if self.settings.threshold is not None:
            return self.settings.threshold
        return 0.5 if self.profile.probabilities else 0.0

    def tally(self, reference: Sequence[Array], candidate: Sequence[Array], margin: float) -> Tally:
        tie = margin * (1.0 if self.profile.probabilities else LOGITS_PER_PROBABILITY * self.profile.yardstick)
        tally, threshold = Tally(), self.threshold
        for expected, got in pairs(reference, candidate):
            should, does = expected > threshold, got > threshold
            tally.add(should | does, should != does, np.abs(expected - threshold) <= tie)
        return tally

    def answer(self, sample: Array) -> str:
        active = np.flatnonzero(sample > self.threshold)
        return f"{len(active)} above {self.threshold:g}" + (f": {active.tolist()}" if 0 < len(active) <= 8 else "")
