"""What streams and joined parts share: networks that are called again and again for one sample."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from paritygate.pipeline._support.arrays import Arrays
from paritygate.pipeline._support.errors import ToolError, Unavailable
from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline.gate.metrics.scoring import Scorer
from paritygate.pipeline.gate.runs import has_wrong_outputs
from paritygate.pipeline.gate.verdicts import verdict_of
from paritygate.pipeline.judge.metric_causes import metric_causes
from paritygate.pipeline.model.exported import Exported
from paritygate.pipeline.places.session import Session
from paritygate.schemas.jobs import GateJob
from paritygate.schemas.limits import Limits
from paritygate.schemas.verdict import Cause, Run, Verdict

ALONE = ""  # the name of a network that is no part
Networks = Mapping[str, Callable[[], Session]]


class JoinFailed(ToolError):
    """The `join` function failed, or never ended, on what the parts gave it."""


@dataclass(frozen=True)
class Plan:
    """One pass: its name, what opens each network, the samples, and the limits."""

    name: str
    networks: Networks
    indices: Sequence[int]
    limits: Limits
    is_scored: bool = True  # a few samples have no metric
    share: float = 1.0  # of each stream, from its beginning


@dataclass
class Outcome:
    """A judged pass, with each sample's error and outputs."""

    plan: Plan
    run: Run
    errors: dict[int, float]
    outputs: Sequence[Arrays] = ()
    notes: list[str] = field(default_factory=list)
    crash: str | None = None  # why a network did not run to the end

    @property
    def is_wrong(self) -> bool:
        """A pass also fails by its metric alone."""
        return has_wrong_outputs(self.run)

    def worst(self, count: int) -> list[int]:
        return sorted(self.errors, key=lambda index: -self.errors[index])[:count]


@dataclass
class Findings:
    """What the whole adds to a verdict."""

    outcomes: list[Outcome] = field(default_factory=list)
    causes: list[Cause] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def verdict(self, subject: str, precision: str, single: Sequence[Run] = ()) -> Verdict:
        """With the runs of single calls in front."""
        verdict = verdict_of(subject, precision, [*single, *(one.run for one in self.outcomes)])
        verdict.causes += self.causes
        verdict.warnings += self.warnings
        verdict.notes += self.notes + [note for one in self.outcomes for note in one.notes]
        return verdict


class Whole(ABC):
    """A model as its application runs it. Its samples are those of `model.whole`."""

    scope: Literal["streams", "whole"]
    noun: str  # for its samples
    can_stop_early: bool  # the beginning of a sample can be judged alone

    def __init__(self, model: Exported, job: GateJob, scorer: Scorer, workspace: Workspace) -> None:
        self.model, self.job, self.scorer, self.workspace = model, job, scorer, workspace.inside("whole")
        self._numbers = itertools.count()

    def new_file(self) -> Path:
        return self.workspace.scratch / f"{next(self._numbers)}.bin"

    def judge(self, plan: Plan) -> Outcome:
        """Opens the plan's networks and runs its samples. A crash is a failed pass."""
        about: dict[str, Any] = {"name": plan.name, "ran_on": plan.name}
        try:
            with ExitStack() as resources:
                sessions = {name: resources.enter_context(opener()) for name, opener in plan.networks.items()}
                first = next(iter(sessions.values()))
                about |= {"ran_on": first.ran_on, "options": first.options if len(sessions) == 1 else {}}
                outcome = self._judge(plan, sessions, about)
        except Unavailable:
            raise
        except ToolError as error:
            run = Run(passed=False, problems=[f"it did not run to the end: {error.reason}"], **about)
            outcome = Outcome(plan, run, dict.fromkeys(plan.indices, float("inf")))
            outcome.crash = None if isinstance(error, JoinFailed) else error.reason
        outcome.run.scope = self.scope
        return outcome

    @abstractmethod
    def _judge(self, plan: Plan, sessions: Mapping[str, Session], about: dict[str, Any]) -> Outcome:
        """`about` is the run's name, device and options."""

    @abstractmethod
    def calls(self, index: int) -> Mapping[str, int]:
        """How often that sample calls each network."""

    @abstractmethod
    def blame(self, failed: Outcome) -> tuple[Cause, list[str]]:
        """By experiment: the cause, with no fix yet, and the networks at fault."""

    def for_a_few(self, indices: Sequence[int]) -> list[int]:
        """Those that can be judged without the others."""
        return list(indices)

    def advice(self, blamed: Sequence[str]) -> str | None:
        """A setting that those networks lack, and which could show the failure to be none."""
        return None


def metric_findings(outcomes: list[Outcome], precision: str) -> Findings:
    """The passes, with the causes of the first whose metric is past a limit."""
    is_wrong = any(one.is_wrong for one in outcomes)
    causes = (list(metric_causes(one.run, precision, is_wrong, lambda _: None)) for one in outcomes)
    return Findings(outcomes, next(filter(None, causes), []))
