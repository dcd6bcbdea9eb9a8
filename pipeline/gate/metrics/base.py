"""What the task metrics share."""

import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from paritygate.pipeline._support.arrays import Array, Arrays, column
from paritygate.pipeline._support.errors import UserError
from paritygate.pipeline.gate.discrete import is_discrete
from paritygate.pipeline.gate.reference import Reference
from paritygate.schemas.decoders import Decoder, Scoring
from paritygate.schemas.records import Label, Truth
from paritygate.schemas.verdict import Answer

Scores = dict[str, float]  # the first is the metric; NaN where the samples hold nothing to score


@dataclass(frozen=True)
class Unit:
    """One of the user's samples: row `row` of the `rows` in the batch `index`."""

    index: int
    label: str
    row: int = 0
    rows: int = 1
    size: tuple[int, int] | None = None  # the width and height of the input, if it is an image
    frame: tuple[float, ...] = (0, 0, 1, 1)  # the photo's left, top, width and height, in shares of it

    def part(self, array: Array) -> Array:
        """Its row of an output, along the first axis that is as long as the batch."""
        return array if self.rows == 1 else array.take([self.row], array.shape.index(self.rows))


@dataclass(frozen=True)
class Marks:
    """One side's scores on each of some subsets of the units, and the metric on each unit alone."""

    by_subset: list[Scores]
    by_unit: list[float]


class Measure(ABC):
    """A metric of one output."""

    names: Sequence[str] = ()  # of its classes
    against: Literal["labels", "reference", "function"]

    def __init__(self, name: str, reference: Reference) -> None:
        self.name, self.reference, self.settings = name, reference, reference.kinds[name]
        self.profile, self.read = reference.profiles[name], [name]  # `read` is the outputs that it takes

    def has_truth(self, unit: Unit) -> bool:
        return True

    def parts(self, outputs: Arrays, unit: Unit) -> Arrays:
        return {name: unit.part(np.atleast_1d(outputs[name])) for name in self.read}

    @abstractmethod
    def mark(self, units: Sequence[Unit], outputs: Sequence[Arrays], subsets: Sequence[Array]) -> Marks:
        """`outputs` holds each unit's whole batch, and a subset is positions among the units."""

    @abstractmethod
    def show(self, unit: Unit, outputs: Arrays) -> Answer: ...

    def show_truth(self, unit: Unit) -> Answer | None:
        return None


class Task(Measure):
    """A kind's own metric. It reads an answer from the outputs, and tallies that against the truth.

    With no labels, the reference's answer is the truth.
    """

    decoder: Decoder | None = None  # how it reads an answer, which is how a release does; `prepare` settles it
    no_metric: str | None = None  # why this output has none; it follows the output's name

    def __init__(self, name: str, reference: Reference, truth: Truth) -> None:
        super().__init__(name, reference)
        self.truth, self.against = truth, "labels" if truth.labels else "reference"
        self.names = self.prepare()

    def prepare(self) -> Sequence[str]:
        """Settles how the output is read, and returns the name of each class number, if any are known."""
        return ()

    @abstractmethod
    def answer(self, outputs: Arrays, unit: Unit) -> Any: ...

    @abstractmethod
    def labelled(self, label: Label, unit: Unit) -> Any:
        """The truth that a label states. It raises UserError if the label does not fit the output."""

    def as_truth(self, answer: Any) -> Any:
        return answer

    @abstractmethod
    def tally(self, answer: Any, truth: Any, unit: Unit) -> Any:
        """All that `scores` needs of one unit. It is kept for every unit, so it is small."""

    def among_each_other(self, tallies: list[Any]) -> list[Any]:
        """For a task in which a unit's result depends on the other units."""
        return tallies

    @abstractmethod
    def scores(self, tallies: Sequence[Any]) -> Scores: ...

    @abstractmethod
    def shown(self, answer: Any, unit: Unit) -> Answer: ...

    def shown_truth(self, truth: Any, unit: Unit) -> Answer:
        return self.shown(truth, unit)

    def has_truth(self, unit: Unit) -> bool:
        return not self.truth.labels or unit.label in self.truth.labels

    def truth_of(self, unit: Unit) -> Any:
        if self.truth.labels:
            return self.labelled(self.truth.labels[unit.label], unit)
        return self.as_truth(self.answer_in(self.reference.outputs[unit.index], unit))

    def answer_in(self, outputs: Arrays, unit: Unit) -> Any:
        return self.answer(self.parts(outputs, unit), unit)

    def mark(self, units: Sequence[Unit], outputs: Sequence[Arrays], subsets: Sequence[Array]) -> Marks:
        pairs = zip(units, outputs, strict=True)
        own = [self.tally(self.answer_in(got, unit), self.truth_of(unit), unit) for unit, got in pairs]
        tallies = self.among_each_other(own)
        by_subset = [self.scores([tallies[at] for at in subset]) for subset in subsets]
        return Marks(by_subset, [first(self.scores([tally])) for tally in tallies])

    def show(self, unit: Unit, outputs: Arrays) -> Answer:
        return self.shown(self.answer_in(outputs, unit), unit)

    def show_truth(self, unit: Unit) -> Answer | None:
        return self.shown_truth(self.truth_of(unit), unit) if self.truth.labels else None

    @cached_property
    def discrete(self) -> bool:
        """Whether the output holds class numbers, and no scores."""
        samples = column(self.reference.samples, self.name)
        return is_discrete(self.settings.kind, self.profile, samples, [])

    def read_scores_by(self, axis: int, **settings: Any) -> None:
        """Settles the decoder of an output that holds scores along `axis`, or class numbers."""
        values = "numbers" if self.discrete else "probabilities" if self.profile.probabilities else "logits"
        self.decoder = Scoring.model_validate({"kind": self.settings.kind, "axis": axis, "values": values} | settings)

    @cached_property
    def decoding(self) -> dict[str, Any]:
        """The decoder as the shipped code takes it."""
        assert self.decoder
        return self.decoder.model_dump()

    def misfit(self, unit: Unit, problem: str) -> UserError:
        return UserError(f"{self.settings.labels}: the label of {unit.label} {problem}")


def first(scores: Scores) -> float:
    return next(iter(scores.values()))


def share(part: float, whole: float) -> float:
    return part / whole if whole else math.nan


def summed(tallies: Iterable[Counter[Any]]) -> Counter[Any]:
    total = Counter[Any]()
    for tally in tallies:
        total.update(tally)
    return total
