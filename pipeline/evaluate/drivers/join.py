"""The driver of a model in parts: the user's `join` function, which is judged on its answers."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from paritygate.pipeline._support.arrays import Arrays, write_samples
from paritygate.pipeline._support.errors import ToolError, UserError, some
from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline._support.progress import counted
from paritygate.pipeline.evaluate.drivers.base import Answers, EndToEnd, Experiment
from paritygate.pipeline.evaluate.network import Network
from paritygate.pipeline.gate.judge import changed_at_ties
from paritygate.pipeline.gate.metrics.scoring import Scorer
from paritygate.pipeline.gate.reference import Reference
from paritygate.pipeline.gate.runs import errors_by_sample, judge_run
from paritygate.pipeline.model.exported import Exported
from paritygate.pipeline.model.parts.joiner import Endless, Joiner, JoinFailed, TextOutputs
from paritygate.pipeline.places.session import Session
from paritygate.pipeline.places.ssh_session import latencies
from paritygate.pipeline.runtime.join_calls import as_returned, by_name
from paritygate.schemas.jobs import GateJob
from paritygate.schemas.limits import Limits
from paritygate.schemas.records import Recording
from paritygate.schemas.verdict import Cause, Measured, Run

BLAMED_ON = 4  # of the worst samples
MORE_CALLS = 4  # times what the reference makes on any sample


@dataclass
class Join(EndToEnd):
    """`exact` holds each part in a form that is known to be right, which settles near-ties."""

    model: Exported
    job: GateJob
    references: Sequence[Reference]
    exact: Mapping[str, Network]
    workspace: Workspace
    scorer: Scorer | None = None

    scope = "whole"

    def run(self, sessions: Mapping[str, Session], recording: Recording, limits: Limits, file: Path) -> Answers:
        indices, clock = recording.samples, [0.0]  # the time that a real device has spent, after each sample
        with Joiner(self.model.job, self.model.whole, self.workspace) as joiner:

            def timed(index: int) -> Arrays:
                outputs = self._run_one(joiner, sessions, index)
                clock.append(sum(session.seconds for session in sessions.values()))
                return outputs

            outputs = write_samples(file, map(timed, counted(indices, "Running the whole")))
            answers = Answers(outputs, measured=_measured(sessions.values(), np.diff(clock).tolist()))
            if self._deciding and not self.judge(outputs, indices, limits).passed:
                answers.settled, tied = self._without_ties(joiner, sessions, outputs, indices, limits, file)
                answers.ties.update((name, self._size_of(index)) for index in tied for name in tied[index])
                named = some([self.model.whole.labels[index] for index in tied], 3)
                said = f"In the {recording.name} run, a part decides a near-tie the other way on {named}."
                answers.notes = [f"{said} That is no fault."] * bool(tied)
        return answers

    def judge(self, outputs: Sequence[Arrays], indices: Sequence[int], limits: Limits) -> Run:
        return judge_run(self.references, outputs, indices, limits)

    def errors(self, outputs: Sequence[Arrays], indices: Sequence[int], limits: Limits) -> dict[int, float]:
        return errors_by_sample(self.references, outputs, indices)

    def calls(self, index: int) -> Mapping[str, int]:
        return self.model.record.calls[index]

    def blame(self, run: Run, errors: Mapping[int, float], experiment: Experiment) -> tuple[Cause, list[str]]:
        """Each part in turn is the only converted one."""
        parts, ranked, driver = list(self.exact), self.hardest_first(errors, {}), replace(self, scorer=None)
        indices = ranked if errors[ranked[0]] == math.inf else ranked[:BLAMED_ON]
        alone = {name: sum((experiment(driver, [name], indices) if parts[1:] else errors).values()) for name in parts}
        most = max(alone.values())
        blamed = [name for name in parts if alone[name] >= most / 2]
        named = some([f'"{name}"' for name in blamed])
        how = "" if not parts[1:] else ", with the reference's other parts too" if most else ", only together"
        message = f"Each part passes alone, but the errors of {named} change the whole's answer{how}."
        return Cause(kind="part", message=message), blamed

    def advice(self, blamed: Sequence[str]) -> str | None:
        if not self.model.record.texts or not (plain := [name for name in blamed if name not in self._deciding]):
            return None
        return (
            f"If `join` picks the best score of an output, give that output a `kind` under parts.{plain[0]}.outputs, "
            "as in {logits: {kind: classes}}. A near-tie then counts as no fault."
        )

    @cached_property
    def _deciding(self) -> dict[str, Reference]:
        """The parts that have an output with a kind. Only there is it known what a tie is."""
        kinds = {name: job.kinds for name, job in self.job.parts.items()}
        with_kind = [name for name, own in kinds.items() if any(one.kind != "tensor" for one in own.values())]
        return {name: self.model.part(name).references(kinds[name])[0] for name in with_kind}

    @cached_property
    def _ports(self) -> dict[str, tuple[list[str], list[dict[str, Any]]]]:
        """Each part's inputs by name, and its outputs."""
        own = {name: self.model.part(name).record.interface for name in self.exact}
        return {name: ([port.name for port in one.inputs], one.model_dump()["outputs"]) for name, one in own.items()}

    @cached_property
    def _texts(self) -> TextOutputs:
        return TextOutputs.of_ports(self.model.whole, self.model.record.interface.outputs, self.model.record.texts)

    def _size_of(self, index: int) -> str | None:
        return next(one.size for one in self.references if index in one.indices)

    def _without_ties(
        self,
        joiner: Joiner,
        sessions: Mapping[str, Session],
        outputs: Sequence[Arrays],
        indices: Sequence[int],
        limits: Limits,
        file: Path,
    ) -> tuple[Sequence[Arrays], dict[int, list[str]]]:
        """The answers if each near-tie had fallen as in the reference, and by sample the outputs that this mends."""
        errors, tied = self.errors(outputs, indices, limits), dict[int, list[str]]()
        with ExitStack() as resources:
            exact = {name: resources.enter_context(self.exact[name].on_host()) for name in self._deciding}

            def settle(name: str, inputs: Arrays, got: Arrays) -> Arrays:
                if name not in exact:
                    return got
                expected = exact[name].run(inputs)
                return got | {
                    key: expected[key] for key in changed_at_ties(self._deciding[name], expected, got, limits)
                }

            def better(index: int, own: Arrays) -> Arrays:
                other = self._run_one(joiner, sessions, index, settle) if errors[index] else own
                if self.errors([other], [index], limits)[index] >= errors[index]:
                    return own
                tied[index] = [name for name, one in other.items() if not np.array_equal(one, own.get(name, []))]
                return other

            settled = map(better, counted(indices, "Looking for near-ties"), outputs)
            return write_samples(file.with_suffix(".settled"), settled), tied

    def _run_one(
        self,
        joiner: Joiner,
        sessions: Mapping[str, Session],
        index: int,
        settle: Callable[[str, Arrays, Arrays], Arrays] | None = None,
    ) -> Arrays:
        def part(name: str, given: list[Any], keywords: Arrays) -> Any:
            names, returned = self._ports[name]
            inputs = by_name(names, given, keywords)
            try:
                outputs = sessions[name].run(inputs)
            except ToolError as error:
                raise ToolError(f'part "{name}" fails on {self.model.whole.labels[index]}: {error.reason}') from None
            return as_returned(settle(name, inputs, outputs) if settle else outputs, returned)

        most_calls = MORE_CALLS * max(sum(calls.values()) for calls in self.model.record.calls) + 16
        try:
            return self._texts.arrays(joiner.run(index, part, most_calls))
        except (Endless, UserError) as error:  # it ran on the reference's parts, so these are at fault
            raise JoinFailed(str(error)) from None


def _measured(sessions: Iterable[Session], seconds: list[float]) -> Measured | None:
    """For a real device: the time that each sample spent in all parts, and their memory together."""
    if not (parts := [one for session in sessions if (one := session.measured())]):
        return None
    memory = round(sum(one.peak_memory_mb for one in parts), 1)
    return parts[0].model_copy(update={**latencies(seconds), "peak_memory_mb": memory})
