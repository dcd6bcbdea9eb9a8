"""What the kinds of decision share."""

from abc import ABC, abstractmethod
from collections import Counter
from dataclasses import dataclass

from paritygate.pipeline._support.arrays import Array
from paritygate.pipeline.gate.allowances import forgive
from paritygate.pipeline.gate.allowances.base import ChangedDecisions
from paritygate.pipeline.gate.pair import Pair
from paritygate.pipeline.gate.subject import Subject


@dataclass(frozen=True)
class Choices:
    """One sample's decisions, as flat arrays of one length."""

    changed: Array
    lost: Array  # changed, and not forgiven
    moved: Array  # how far the score behind the decision moved, in the units of `Decision.tie`
    forgiven: Counter[str]

    @classmethod
    def of(cls, changed: Array, near_tie: Array, moved: Array) -> "Choices":
        changes = forgive(ChangedDecisions(changed, near_tie))
        return cls(changed, changes.left, moved, changes.counts)


class Decision(ABC):
    """One kind of output: which decisions a sample holds, and how its answer reads."""

    unit = "decisions"

    def __init__(self, subject: Subject) -> None:
        self.subject, self.settings, self.profile = subject, subject.settings, subject.profile
        self.margin = subject.limits["tie_margin"]
        self._latest: tuple[Pair, Choices] | None = None

    def choices(self, pair: Pair) -> Choices:
        """Several checks ask for the same pair's in turn, and they are worked out once."""
        if not self._latest or self._latest[0] is not pair:
            self._latest = pair, self.compare(pair)
        return self._latest[1]

    @abstractmethod
    def compare(self, pair: Pair) -> Choices: ...

    @property
    def tie(self) -> float:
        """How near a score must be to deciding otherwise to count as tied."""
        return self.margin

    def changed_values(self, pair: Pair) -> Array:
        return pair.changed

    def class_at(self, axis: int, index: int) -> str | None:
        """The name of the class whose scores lie at that index of that axis, if it has one."""
        return None

    def nothing_to_decide(self) -> str:
        """Why no sample held a decision. It follows the output's name."""
        return "is all background on every sample"

    def answers(self, pair: Pair) -> tuple[str, str]:
        """What the reference and the candidate say, for a person to read."""
        expected, got = (self.answer(side) if side.size else "nothing" for side in pair.originals)
        return expected, got

    def answer(self, sample: Array) -> str:
        return describe_values(sample)


def describe_values(sample: Array) -> str:
    if not sample.size:
        return "nothing"
    return f"{sample.min():.4g} to {sample.max():.4g}, mean {sample.mean(dtype=float):.4g}"
