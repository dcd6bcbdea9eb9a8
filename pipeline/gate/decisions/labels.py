"""Thresholded scores. Only labels that either side switches on are counted."""

import numpy as np

from paritygate.pipeline._support.arrays import Array
from paritygate.pipeline.gate.decisions.base import Choices, Decision
from paritygate.pipeline.gate.pair import Pair

LOGITS_PER_PROBABILITY = 4.0  # the sigmoid's inverse slope at 0.5


class Labels(Decision):
    @property
    def threshold(self) -> float:
        if self.settings.threshold is not None:
            return self.settings.threshold
        return 0.5 if self.profile.probabilities else 0.0

    @property
    def tie(self) -> float:
        return self.margin * (1.0 if self.profile.probabilities else LOGITS_PER_PROBABILITY * self.profile.yardstick)

    def compare(self, pair: Pair) -> Choices:
        should, does = pair.expected > self.threshold, pair.got > self.threshold
        counted = should | does if pair.compared is None else (should | does) & pair.compared
        tied = np.abs(pair.expected[counted] - self.threshold) <= self.tie
        return Choices((should != does)[counted], tied, np.abs(pair.error[counted]))

    def nothing_to_decide(self) -> str:
        return f"has no score above its `threshold` of {self.threshold:g} on any sample"

    def answer(self, sample: Array) -> str:
        active = np.flatnonzero(sample > self.threshold)
        return f"{len(active)} above {self.threshold:g}" + (f": {active.tolist()}" if 0 < len(active) <= 8 else "")
