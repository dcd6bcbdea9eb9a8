"""Running a candidate over the samples, judging each pass, and explaining the one that failed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from paritygate.pipeline._support.arrays import Arrays, Lazy, read_samples, select, write_samples
from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline._support.progress import working
from paritygate.pipeline.diagnosis.lab import Lab
from paritygate.pipeline.diagnosis.run import diagnose
from paritygate.pipeline.evaluate.scoring.scorers import make_scorer
from paritygate.pipeline.gate.judge import distance, rounded
from paritygate.pipeline.gate.metrics.scoring import Scorer
from paritygate.pipeline.gate.reference import Reference, first_refusal
from paritygate.pipeline.gate.runs import has_wrong_outputs, judge_run
from paritygate.pipeline.gate.unused_limits import unused_limits
from paritygate.pipeline.judge.metric_causes import metric_causes, too_few_warnings
from paritygate.pipeline.judge.recipe_search import Found, best_recipe
from paritygate.pipeline.judge.whole.base import Findings
from paritygate.pipeline.model.exported import Exported
from paritygate.pipeline.model.reference import open_torch
from paritygate.pipeline.places.base import Place
from paritygate.pipeline.places.session import Session
from paritygate.schemas.jobs import LabelsJob
from paritygate.schemas.limits import Limits
from paritygate.schemas.records import Labels, Recording
from paritygate.schemas.verdict import Metric, Run, Verdict

KEPT_SAMPLES = 8  # per size, for the distance from one stage to the next


@dataclass
class Pass:
    """One judged run over some samples, with the outputs and limits that a diagnosis would need."""

    run: Run
    outputs: Sequence[Arrays]
    indices: Sequence[int]
    limits: Limits
    precision: str
    reopen: Callable[[], Session] | None  # for the diagnosis
    arm: Place | None = None  # that computed it in fp16, if one did

    @property
    def is_wrong(self) -> bool:
        """Whether it gave wrong outputs. A pass also fails by crashing, or by being too slow."""
        return bool(self.outputs) and has_wrong_outputs(self.run)


@dataclass
class Trial:
    """One gate: what it judges, the reference that it holds that to, and the passes made so far."""

    subject: str
    precision: str
    model: Exported
    references: list[Reference]
    workspace: Workspace
    labels: Labels = field(default_factory=Labels)
    labels_job: LabelsJob | None = None
    passes: list[Pass] = field(default_factory=list)

    @cached_property
    def scorer(self) -> Scorer:
        return make_scorer(self.references, self.model.samples.index, self.labels, self.labels_job, self.workspace)

    def refusal(self) -> Verdict | None:
        """A failed verdict, if the samples could not show a fault."""
        reason = first_refusal(self.references)
        return Verdict(passed=False, subject=self.subject, precision=self.precision, refused=reason) if reason else None

    def run(
        self, name: str, open_session: Callable[[], Session], indices: Sequence[int], limits: Limits
    ) -> Session[Any]:
        """Runs and judges those samples, and adds the pass. The session is left open, for the caller to close."""
        session = open_session()
        with Session.starting(session.child):
            stream = session.run_all(self.model.samples.stored, indices, f"Running {self.subject}")
            outputs = write_samples(self.workspace.scratch / f"{len(self.passes)}.bin", stream)
            ran = Recording(samples=list(indices), ran_on=session.ran_on, options=session.options)
            self.add(name, ran, outputs, limits, self.precision, open_session)
        return session

    def add(
        self,
        name: str,
        ran: Recording,
        outputs: Sequence[Arrays],
        limits: Limits,
        precision: str,
        reopen: Callable[[], Session] | None,
    ) -> Pass:
        """Judges outputs that are there already, and adds the pass."""
        scorer = self.scorer  # first, since it names the classes
        run = judge_run(
            self.references, outputs, ran.samples, limits, name=name, ran_on=ran.ran_on, options=ran.options
        )
        if name != "float_build" and not run.problems:
            scorer.judge(run, *self._whole_set(outputs, ran.samples), limits)
        self.passes.append(Pass(run, outputs, ran.samples, limits, precision, reopen))
        return self.passes[-1]

    def _whole_set(self, outputs: Sequence[Arrays], indices: Sequence[int]) -> tuple[Sequence[Arrays], Sequence[int]]:
        """The hardest few samples have no metric of their own, so they take their places in the first pass."""
        if not self.passes or len(indices) >= len((first := self.passes[0]).indices) or first.run.problems:
            return outputs, indices
        own = {index: at for at, index in enumerate(indices)}

        def sample(at: int) -> Arrays:
            return outputs[own[first.indices[at]]] if first.indices[at] in own else first.outputs[at]

        return Lazy(range(len(first.indices)), sample), first.indices

    def verdict(
        self, stated: Limits | None = None, previous: Path | None = None, whole: Findings | None = None
    ) -> Verdict:
        """Sums up the passes. `stated` is the limits that the user wrote; `previous` is what the stage before kept."""
        verdict = (whole or Findings()).verdict(self.subject, self.precision, [one.run for one in self.passes])
        verdict.warnings += unused_limits(verdict, stated, self.references[0].profiles) if stated else ()
        verdict.warnings += [*self.labels.warnings, *too_few_warnings(self.passes[0].run)]
        if previous and not self.passes[0].run.problems:
            verdict.error_from_previous = self._distance_from(read_samples(previous))
        return verdict

    def failed(self) -> Pass | None:
        """The pass to diagnose. A wrong float build comes first, so that it is not blamed on quantisation."""
        failed = [one for one in self.passes if not one.run.passed]
        return min(failed, key=lambda one: (not one.is_wrong, one.run.name != "float_build"), default=None)

    def explain(self, verdict: Verdict, graph: Path | None, **equipment: Any) -> None:
        """Adds causes to a failed verdict. `graph` has passed its own gate; `equipment` is more fields of the Lab."""
        if (failed := self.failed()) and failed.is_wrong:
            lab = partial(self._lab, failed, graph, equipment)
            with working("Looking for the cause"):
                diagnose(verdict, self.references, failed.outputs, failed.indices, failed.limits, failed.precision, lab)

    def explain_metrics(self, verdict: Verdict) -> None:
        """Adds the causes of the first pass with a metric that is past a limit."""
        missed = (one for one in self.passes if any(not check.passed for it in one.run.metrics for check in it.checks))
        if not (failed := next(missed, None)):
            return

        def search(metric: Metric) -> Found | None:
            measure = next(
                one for one in self.scorer.measures if (one.name, one.reference.size) == (metric.output, metric.size)
            )
            return best_recipe(self.model, self.scorer, measure, self.passes[0].indices, self.workspace)

        is_wrong = any(one.is_wrong for one in self.passes)
        verdict.causes += metric_causes(failed.run, self.precision, is_wrong, search)

    def _lab(self, failed: Pass, graph: Path | None, equipment: dict[str, Any]) -> Lab:
        model, torch = self.model, None
        if model.record.form != "onnx":
            torch = partial(open_torch, model.job, model.record.interface.inputs, self.workspace)
        candidate = None if failed.arm else failed.reopen  # the experiments would take an emulator hours
        return Lab(self.workspace, model.record.interface, model.samples.stored, graph, candidate, torch, **equipment)

    def keep(self, path: Path) -> None:
        """Saves the outputs of a few samples, for the next stage's `error_from_previous`. The rest are not kept."""
        first = self.passes[0]
        write_samples(path, (first.outputs[first.indices.index(index)] for index in self._kept_samples()))

    def _kept_samples(self) -> list[int]:
        """They come from those that an int8 target is gated on, and so every gate runs them."""
        samples = self.model.samples
        return samples.few(samples.quantization_split(None)[1], KEPT_SAMPLES)

    def _distance_from(self, previous: Sequence[Arrays]) -> float:
        first, kept, errors = self.passes[0], self._kept_samples(), [0.0]
        for reference in self.references:
            if places := reference.positions_in(kept):
                own = [first.indices.index(kept[place]) for place in places]
                errors.append(distance(reference, select(previous, places), select(first.outputs, own)))
        return rounded(max(errors))
