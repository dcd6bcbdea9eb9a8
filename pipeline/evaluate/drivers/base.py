"""The interface of a driver."""

import statistics
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, Literal

from paritygate.pipeline._support.arrays import Arrays
from paritygate.pipeline.evaluate.budget import LEAST_CALL
from paritygate.pipeline.gate.metrics.scoring import Scorer
from paritygate.pipeline.places.session import Session
from paritygate.schemas.limits import Limits
from paritygate.schemas.records import Recording, SampleLoad
from paritygate.schemas.verdict import Cause, Measured, Run

Loads = Mapping[str, Mapping[int, SampleLoad]]  # by network, then by sample
# Runs some samples again with a driver, and with only the named networks converted. It gives each sample's error.
Experiment = Callable[["Driver", Collection[str], Sequence[int]], dict[int, float]]


@dataclass
class Answers:
    """What a driver got for some samples. It is judged on `settled`, where that differs from `outputs`."""

    outputs: Sequence[Arrays]
    settled: Sequence[Arrays] | None = None
    ties: Counter[tuple[str, str | None]] = field(default_factory=Counter)  # those samples, by output and size
    measured: Measured | None = None
    notes: list[str] = field(default_factory=list)


class Driver(ABC):
    """Samples go by their indices. A driver with no `scorer` gives no task metrics."""

    scope: ClassVar[Literal["samples", "streams", "whole"]]
    noun: ClassVar[str] = "samples"
    scorer: Scorer | None

    @abstractmethod
    def run(self, sessions: Mapping[str, Session], recording: Recording, limits: Limits, file: Path) -> Answers:
        """Runs the recording's samples on the open networks, and writes the outputs to `file`."""

    @abstractmethod
    def judge(self, outputs: Sequence[Arrays], indices: Sequence[int], limits: Limits) -> Run:
        """Holds the outputs for those samples against the reference's."""

    @abstractmethod
    def errors(self, outputs: Sequence[Arrays], indices: Sequence[int], limits: Limits) -> dict[int, float]:
        """Each sample's error."""

    @abstractmethod
    def work(self, index: int, loads: Loads) -> float:
        """The multiply-adds of one sample."""

    def score(self, run: Run, outputs: Sequence[Arrays], indices: Sequence[int], limits: Limits) -> None:
        """Adds the task's metrics to the run."""
        if self.scorer:
            self.scorer.judge(run, outputs, indices, limits)

    def steps(self, index: int) -> int:
        """Into how many steps a sample falls, of which the first few can be judged alone."""
        return 1

    def judgeable(self, indices: Sequence[int]) -> list[int]:
        """Those of the samples that can be judged without the others."""
        return list(indices)

    def hardest_first(self, errors: Mapping[int, float], loads: Loads) -> list[int]:
        ranked = sorted(errors, key=lambda index: -errors[index])
        return self.judgeable(ranked) or ranked


class EndToEnd(Driver):
    """A driver that makes many calls for one sample. It runs once each network has passed on single calls."""

    @abstractmethod
    def calls(self, index: int) -> Mapping[str, int]:
        """How often that sample calls each network."""

    @abstractmethod
    def blame(self, run: Run, errors: Mapping[int, float], experiment: Experiment) -> tuple[Cause, list[str]]:
        """For a failed run with those errors: the cause, with no fix yet, and the networks at fault."""

    def advice(self, blamed: Sequence[str]) -> str | None:
        """A setting that those networks lack, and which could show the failure to be none."""
        return None

    def work(self, index: int, loads: Loads) -> float:
        means = {name: statistics.mean(one.work for one in own.values()) for name, own in loads.items()}
        return sum(count * max(means[name], LEAST_CALL) for name, count in self.calls(index).items())
