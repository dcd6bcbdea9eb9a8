"""One gate in the pipeline: a candidate, the reference it is held to, and the passes made over the samples."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from paritygate.pipeline.arrays import Arrays, read_samples, select, write_samples
from paritygate.pipeline.backends.session import Session
from paritygate.pipeline.exported import Exported
from paritygate.pipeline.gate.judge import Reference, rounded
from paritygate.pipeline.gate.runs import judge_run, verdict_of
from paritygate.schemas.limits import Limits
from paritygate.schemas.verdict import Run, Verdict


@dataclass
class Pass:
    run: Run
    outputs: Sequence[Arrays]
    indices: Sequence[int]
    limits: Limits
    precision: str
    reopen: Callable[[], Session]  # for the diagnosis


@dataclass
class Trial:
    subject: str
    precision: str
    model: Exported
    references: list[Reference]
    passes: list[Pass] = field(default_factory=list)

    def refusal(self) -> Verdict | None:
        reason = next(filter(None, (reference.refusal() for reference in self.references)), None)
        return Verdict(passed=False, subject=self.subject, precision=self.precision, refused=reason) if reason else None

    def run(
        self, name: str, open_session: Callable[[], Session], indices: Sequence[int], limits: Limits, results: Path
    ) -> None:
        with open_session() as session:
            stream = session.run_all(self.model.samples.stored, indices, f"Running {self.subject}")
            outputs = write_samples(results, stream)
        run = judge_run(
            self.references, outputs, indices, limits, name=name, ran_on=session.ran_on, options=session.options
        )
        self.passes.append(Pass(run, outputs, indices, limits, self.precision, open_session))

    def verdict(self, previous: Path | None = None) -> Verdict:
        verdict = verdict_of(self.subject, self.precision, [one.run for one in self.passes])
        if previous and not self.passes[0].run.problems:
            verdict.error_from_previous = self._distance_from(read_samples(previous))
        return verdict

    def _distance_from(self, previous: Sequence[Arrays]) -> float:
        """`previous` holds the stage before's outputs for every gated sample."""
        first, errors = self.passes[0], [0.0]
        place = {index: position for position, index in enumerate(self.model.samples.gated())}
        for reference in self.references:
            members = set(reference.indices)
            positions = [position for position, index in enumerate(first.indices) if index in members]
            before = select(previous, [place[first.indices[position]] for position in positions])
            errors.append(reference.distance(before, select(first.outputs, positions)))
        return rounded(max(errors))
