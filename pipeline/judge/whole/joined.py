"""A model in parts, run through the user's `join` function and judged on its answers."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from paritygate.pipeline._support.arrays import Arrays, write_samples
from paritygate.pipeline._support.errors import ToolError, UserError, some
from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline._support.progress import counted
from paritygate.pipeline.data.calls import as_returned, by_name
from paritygate.pipeline.gate.judge import changed_at_ties
from paritygate.pipeline.gate.metrics.scoring import Scorer
from paritygate.pipeline.gate.reference import Reference
from paritygate.pipeline.gate.runs import errors_by_sample, judge_run
from paritygate.pipeline.judge.whole.base import JoinFailed, Networks, Outcome, Plan, Whole
from paritygate.pipeline.model.exported import Exported
from paritygate.pipeline.model.parts.joiner import Endless, Joiner, TextOutputs
from paritygate.pipeline.places.session import Session
from paritygate.pipeline.places.ssh_session import latencies
from paritygate.schemas.jobs import GateJob
from paritygate.schemas.limits import Limits
from paritygate.schemas.verdict import Cause, Measured

BLAMED_ON = 4  # of the worst samples
MORE_CALLS = 4  # times what the reference makes on any sample


class JoinedParts(Whole):
    """`sound` opens each part in a form that is known to be right. It settles ties, and stands in for the others."""

    scope, noun, can_stop_early = "whole", "samples", False

    def __init__(
        self,
        model: Exported,
        job: GateJob,
        references: list[Reference],
        scorer: Scorer,
        sound: Networks,
        workspace: Workspace,
    ) -> None:
        super().__init__(model, job, scorer, workspace)
        self._references, self._sound, record = references, sound, model.record
        self._spelling = TextOutputs.of_ports(model.whole, record.interface.outputs, record.texts)
        self._ports = {name: model.part(name).record.interface for name in model.job.parts}
        self._returned = {name: [port.model_dump() for port in own.outputs] for name, own in self._ports.items()}
        self._most_calls = MORE_CALLS * max(sum(calls.values()) for calls in record.calls) + 16

    @cached_property
    def _deciding(self) -> dict[str, Reference]:
        """The parts that have an output with a kind. Only there is it known what a tie is."""
        kinds = {name: job.kinds for name, job in self.job.parts.items()}
        with_kind = [name for name, own in kinds.items() if any(one.kind != "tensor" for one in own.values())]
        return {name: self.model.part(name).references(kinds[name])[0] for name in with_kind}

    def calls(self, index: int) -> Mapping[str, int]:
        return self.model.record.calls[index]

    def _judge(self, plan: Plan, sessions: Mapping[str, Session], about: dict[str, Any]) -> Outcome:
        tied: list[str] = []
        with Joiner(self.model.job, self.model.whole, self.workspace) as joiner, ExitStack() as resources:
            indices = counted(plan.indices, "Running the whole")
            clock = [0.0]  # the time that a real device has spent in the parts, after each sample

            def timed(index: int) -> Arrays:
                answers = self._answers(joiner, sessions, index)
                clock.append(sum(session.seconds for session in sessions.values()))
                return answers

            outputs = write_samples(self.new_file(), map(timed, indices))
            measured = _measured(sessions.values(), np.diff(clock).tolist())
            errors, settled = errors_by_sample(self._references, outputs, plan.indices), outputs
            run = judge_run(self._references, outputs, plan.indices, plan.limits, **about)
            if not run.passed and self._deciding:
                sound = {name: resources.enter_context(self._sound[name]()) for name in self._deciding}
                again = partial(self._answers, joiner, sessions, sound=sound, limits=plan.limits)

                def without_ties() -> Iterator[Arrays]:
                    for index, own in zip(counted(plan.indices, "Looking for near-ties"), outputs, strict=True):
                        other = again(index) if errors[index] else own
                        error = errors_by_sample(self._references, [other], [index])[index]
                        tied.extend([self.model.whole.labels[index]] * (error < errors[index]))
                        yield other if error < errors[index] else own

                settled = write_samples(self.new_file(), without_ties())
                errors = errors_by_sample(self._references, settled, plan.indices)
                run = judge_run(self._references, settled, plan.indices, plan.limits, **about)
        if plan.is_scored:  # on what the target really answers, ties and all
            self.scorer.judge(run, outputs, plan.indices, plan.limits)
        run.measured = measured
        said = f"In the {plan.name} run, a part decides a near-tie the other way on {some(tied, 3)}. That is no fault."
        return Outcome(plan, run, errors, outputs, [said] * bool(tied))

    def _answers(
        self,
        joiner: Joiner,
        sessions: Mapping[str, Session],
        index: int,
        sound: Mapping[str, Session] | None = None,
        limits: Limits | None = None,
    ) -> Arrays:
        """With `sound` parts, an output whose decisions differ from theirs only at near-ties is replaced by theirs."""

        def part(name: str, given: list[Any], keywords: Arrays) -> Any:
            inputs = by_name([port.name for port in self._ports[name].inputs], given, keywords)
            try:
                outputs = sessions[name].run(inputs)
            except ToolError as error:
                raise ToolError(f'part "{name}" fails on {self.model.whole.labels[index]}: {error.reason}') from None
            if sound and limits and name in sound:
                expected = sound[name].run(inputs)
                outputs |= {
                    key: expected[key] for key in changed_at_ties(self._deciding[name], expected, outputs, limits)
                }
            return as_returned(outputs, self._returned[name])

        try:
            return self._spelling.arrays(joiner.run(index, part, self._most_calls))
        except (Endless, UserError) as error:  # it ran on the reference's parts, so these are at fault
            raise JoinFailed(str(error)) from None

    def blame(self, failed: Outcome) -> tuple[Cause, list[str]]:
        """Each part in turn is the only converted one."""
        parts, worst = list(failed.plan.networks), max(failed.errors.values())
        plan, errors = replace(failed.plan, indices=failed.worst(BLAMED_ON), is_scored=False), dict[str, float]()
        plan = failed.plan if worst == float("inf") else plan
        for name in parts:
            alone = replace(plan, networks={**self._sound, name: plan.networks[name]})
            errors[name] = sum((self.judge(alone) if parts[1:] else failed).errors.values())
        most = max(errors.values())
        blamed = [name for name in parts if errors[name] >= most / 2]
        named = some([f'"{name}"' for name in blamed])
        message = f"Each part passes alone, but the errors of {named} change the whole's answer."
        if parts[1:]:
            how = "with the reference's other parts too" if most else "only together"
            message = f"{message[:-1]}, {how}."
        return Cause(kind="part", message=message), blamed

    def advice(self, blamed: Sequence[str]) -> str | None:
        if not self.model.record.texts or not (plain := [name for name in blamed if name not in self._deciding]):
            return None
        return (
            f"If `join` picks the best score of an output, give that output a `kind` under parts.{plain[0]}.outputs, "
            "as in {logits: {kind: classes}}. A near-tie then counts as no fault."
        )


def _measured(sessions: Iterable[Session], seconds: list[float]) -> Measured | None:
    """For a real device: the time that each sample spent in all parts, and their memory together."""
    if not (parts := [one for session in sessions if (one := session.measured())]):
        return None
    memory = round(sum(one.peak_memory_mb for one in parts), 1)
    return parts[0].model_copy(update={**latencies(seconds), "peak_memory_mb": memory})
