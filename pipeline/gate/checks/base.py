"""The interface of a check."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from paritygate.pipeline.gate.decisions.base import Decision
from paritygate.pipeline.gate.pair import Pair
from paritygate.pipeline.gate.subject import Subject


@dataclass(frozen=True)
class Figure:
    value: float
    where: str | None = None  # the sample, slice or place that gave it


@dataclass(frozen=True)
class Unchecked:
    """A check had nothing to check. The reason becomes a warning."""

    reason: str


class Check(ABC):
    """Takes the samples of one output one by one, and gives a figure that the judge holds to the limit `name`."""

    name: ClassVar[str]  # the limit's key in the settings; it starts with min_ or max_
    fewest_samples: ClassVar[int] = 1  # with fewer it could not fail, and is left out

    def __init__(self, subject: Subject, decision: Decision | None) -> None:
        self.subject, self.profile, self.decision = subject, subject.profile, decision
        self.limit = subject.limits.get(self.name, 0.0)

    @classmethod
    def applies(cls, subject: Subject, decision: Decision | None) -> bool:
        """Unless a check says otherwise, it measures distances, and so applies to quantities."""
        return not subject.discrete

    @abstractmethod
    def add(self, pair: Pair) -> None: ...

    @abstractmethod
    def result(self) -> Figure | Unchecked | None:
        """None if there is no figure, and another check says why."""
