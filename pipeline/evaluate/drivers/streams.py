"""The driver of a model with `state`: it runs whole streams, each on the network's own state."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from paritygate.pipeline._support.arrays import Arrays, write_samples
from paritygate.pipeline._support.errors import some
from paritygate.pipeline._support.progress import counted
from paritygate.pipeline.evaluate.drivers.base import Answers, EndToEnd, Experiment
from paritygate.pipeline.gate.metrics.scoring import Scorer
from paritygate.pipeline.gate.streams import Streams, course_of, judge_streams
from paritygate.pipeline.model.exported import Exported
from paritygate.pipeline.model.reference import with_states
from paritygate.pipeline.places.session import Session
from paritygate.pipeline.runtime.streams import run_stream
from paritygate.schemas.jobs import ALONE
from paritygate.schemas.limits import Limits
from paritygate.schemas.params import Output
from paritygate.schemas.records import Recording
from paritygate.schemas.verdict import Cause, Run

BLAMED_ON = 2  # of the worst streams


@dataclass
class StreamLoop(EndToEnd):
    """`inputs` and `expected` hold each stream with time as axis 0, and `references` one for each size."""

    inputs: Sequence[Arrays]
    expected: Sequence[Arrays]
    state: Mapping[str, str]
    references: Sequence[Streams]
    scorer: Scorer | None = None
    given_states: Collection[str] = ()  # in an experiment, those that take the reference's values

    scope, noun = "streams", "streams"

    @classmethod
    def of_model(cls, model: Exported, kinds: Mapping[str, Output], scorer: Scorer | None) -> Self:
        streams, entries, state = model.whole, model.samples.index.entries, model.job.state
        references = [
            Streams(
                model.stream_outputs,
                streams.gated(size),
                streams.labels,
                {at: origin for at in model.samples.gated(size) if (origin := entries[at].origin)},
                list(state.values()),
                kinds,
                streams.size_name(size),
            )
            for size in streams.index.sizes
        ]
        return cls(streams.stored, model.stream_outputs, state, references, scorer)

    def run(self, sessions: Mapping[str, Session], recording: Recording, limits: Limits, file: Path) -> Answers:
        session, indices = sessions[ALONE], counted(recording.samples, "Running whole streams")
        outputs = write_samples(file, (self._run_one(session, index, recording.share) for index in indices))
        return Answers(outputs, measured=session.measured())

    def _run_one(self, session: Session, index: int, share: float) -> Arrays:
        stream, steps = self.inputs[index], math.ceil(share * self.steps(index))
        own = {name: output for name, output in self.state.items() if name not in self.given_states}
        if self.given_states:
            stream = with_states(stream, self.expected[index], {name: self.state[name] for name in self.given_states})
        return run_stream(session.run, {name: one if name in own else one[:steps] for name, one in stream.items()}, own)

    def judge(self, outputs: Sequence[Arrays], indices: Sequence[int], limits: Limits) -> Run:
        return judge_streams(self.references, outputs, indices, limits).run

    def errors(self, outputs: Sequence[Arrays], indices: Sequence[int], limits: Limits) -> dict[int, float]:
        return judge_streams(self.references, outputs, indices, limits).errors

    def score(self, run: Run, outputs: Sequence[Arrays], indices: Sequence[int], limits: Limits) -> None:
        steps = {at: one for streams in self.references for at, one in streams.chosen_steps(outputs, indices).items()}
        super().score(run, list(steps.values()), list(steps), limits)

    def steps(self, index: int) -> int:
        return next(len(values) for name, values in self.inputs[index].items() if name not in self.state)

    def calls(self, index: int) -> Mapping[str, int]:
        return {ALONE: self.steps(index)}

    def judgeable(self, indices: Sequence[int]) -> list[int]:
        return [index for index in indices if any(streams.has_first_step(index) for streams in self.references)]

    def blame(self, run: Run, errors: Mapping[int, float], experiment: Experiment) -> tuple[Cause, list[str]]:
        """Each state runs on its own values in turn, while the others take the reference's."""
        states, worst_streams, alone = list(self.state), self.hardest_first(errors, {})[:BLAMED_ON], dict[str, float]()
        for name in states if len(states) > 1 else ():
            driver = replace(self, given_states=[other for other in states if other != name], scorer=None)
            alone[name] = max(experiment(driver, [ALONE], worst_streams).values())
        worst = max(alone.values(), default=0.0)
        if is_shared := bool(alone) and worst < max(errors.values()) / len(states) / 2:
            alone = {}
        blamed = [f'"{name}"' for name in states if alone.get(name, worst) >= worst / 2]
        which = f"states {some(blamed)}{' together' * is_shared}" if blamed[1:] else f"state {blamed[0]}"
        message = f"Each step is right, but rounding adds up in the {which}.{course_of(run)}"
        return Cause(kind="drift", message=message), [ALONE]
