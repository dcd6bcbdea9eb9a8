"""Thresholded scores. Only labels that either side switches on are counted."""

import numpy as np

from paritygate.pipeline._support.arrays import Array
from paritygate.pipeline.gate.decisions.base import Choices, Decision
from paritygate.pipeline.gate.pair import Pair
from paritygate.pipeline.gate.profile import Profile
from paritygate.schemas.params import Output

LOGITS_PER_PROBABILITY = 4.0  # the sigmoid's inverse slope at 0.5


class Labels(Decision):
    @property
    def threshold(self) -> float:
        return threshold_of(self.settings, self.profile)

    def class_at(self, axis: int, index: int) -> str | None:
        names = self.subject.names
        return names[index] if len(names) == self.profile.mean.shape[axis] else None

    @property
    def tie(self) -> float:
        return self.margin * (1.0 if self.profile.probabilities else LOGITS_PER_PROBABILITY * self.profile.yardstick)

    def compare(self, pair: Pair) -> Choices:
        should, does = pair.expected > self.threshold, pair.got > self.threshold
        counted = should | does if pair.compared is None else (should | does) & pair.compared
        tied = np.abs(pair.expected[counted] - self.threshold) <= self.tie
        return Choices.of((should != does)[counted], tied, np.abs(pair.error[counted]))

    def nothing_to_decide(self) -> str:
        return f"has no score above its `threshold` of {self.threshold:g} on any sample"

    def answer(self, sample: Array) -> str:
        active = np.flatnonzero(sample > self.threshold)
        names = self.subject.names
        listed = ", ".join(names[at] for at in active[:8]) if len(names) == sample.size else active.tolist()
        return f"{len(active)} above {self.threshold:g}" + (f": {listed}" if 0 < len(active) <= 8 else "")


def threshold_of(settings: Output, profile: Profile) -> float:
    """The score above which a label is on."""
    return settings.threshold if settings.threshold is not None else 0.5 if profile.probabilities else 0.0
