"""The direction of each sample."""

from paritygate.pipeline.gate.checks.base import Check, Figure, Unchecked
from paritygate.pipeline.gate.pair import Pair
from paritygate.pipeline.gate.profile import SIGMOID_NOISE


class Cosine(Check):
    """The worst sample's cosine."""

    name = "min_cosine"
    _worst = Figure(2.0)

    def add(self, pair: Pair) -> None:
        if pair.cosine < self._worst.value:
            self._worst = Figure(pair.cosine, pair.label)

    def result(self) -> Figure | Unchecked:
        if self.profile.faint and self._worst.value == 1:
            return Unchecked(
                f"is below {SIGMOID_NOISE:g} on every sample, which is a sigmoid's noise, so it was only checked to "
                "stay there. Add samples on which it responds."
            )
        return self._worst
