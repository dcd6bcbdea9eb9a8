"""What every gate does around the engine: it gathers a verdict, and explains what has failed."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from paritygate.pipeline._support.arrays import read_samples, select, write_samples
from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline._support.progress import working
from paritygate.pipeline.diagnosis.lab import Lab
from paritygate.pipeline.diagnosis.run import diagnose
from paritygate.pipeline.evaluate.drivers.single_calls import SingleCalls
from paritygate.pipeline.evaluate.engine import Evaluation, evaluate
from paritygate.pipeline.evaluate.model import Model, single_calls
from paritygate.pipeline.evaluate.network import Network
from paritygate.pipeline.evaluate.scoring.scorers import make_scorer
from paritygate.pipeline.evaluate.trials import Trial
from paritygate.pipeline.gate.judge import distance, rounded
from paritygate.pipeline.gate.metrics.scoring import Scorer
from paritygate.pipeline.gate.reference import first_refusal
from paritygate.pipeline.gate.runs import has_wrong_outputs
from paritygate.pipeline.gate.unused_limits import unused_limits
from paritygate.pipeline.gate.verdicts import sum_up
from paritygate.pipeline.judge.metric_causes import metric_causes, too_few_warnings
from paritygate.pipeline.judge.recipe_search import Found, best_recipe
from paritygate.pipeline.model.exported import Exported
from paritygate.pipeline.model.noise import unrepeatable_cause
from paritygate.pipeline.model.reference import open_torch
from paritygate.pipeline.places.host import Host
from paritygate.schemas.jobs import ALONE, GateJob, TargetGateJob
from paritygate.schemas.params import Size
from paritygate.schemas.records import Labels
from paritygate.schemas.verdict import NOT_TRIED, Metric, Verdict

KEPT_SAMPLES = 8  # per size, for the distance from one stage to the next


class Gate:
    """The gate of one model, or of one of its `parts`. `verdict` is complete once `finish` has returned it."""

    def __init__(
        self,
        subject: str,
        precision: str,
        job: GateJob,
        model: Exported,
        labels: Labels,
        workspace: Workspace,
        size: Size | None = None,
    ) -> None:
        self.job, self.model, self.labels, self.workspace = job, model, labels, workspace
        self.references = model.references(job.kinds, size)
        self.verdict = Verdict(passed=False, subject=subject, precision=precision)
        self.parts: dict[str, Gate] = {}

    @property
    def networks(self) -> "dict[str, Gate]":
        """The gate of each network: its parts', or itself."""
        return self.parts or {ALONE: self}

    @property
    def is_clear(self) -> bool:
        """Whether nothing has failed so far, here or in a part."""
        verdict = self.verdict
        own = not verdict.refused and not verdict.causes and all(run.passed for run in verdict.runs)
        return own and all(part.is_clear for part in self.parts.values())

    @cached_property
    def scorer(self) -> Scorer:
        return make_scorer(self.references, self.model.samples.index, self.labels, self.job.labels, self.workspace)

    def can_judge(self) -> bool:
        """Whether the reference repeats, and its samples could show a fault. If not, the verdict says why."""
        if self.model.record.unrepeatable:
            self.verdict.causes.append(unrepeatable_cause(self.model))
        else:
            self.verdict.refused = first_refusal(self.references)
        return self.is_clear

    def single_calls(self, network: Network) -> Model:
        return single_calls(network, self.model, self.references, self.scorer)

    def evaluate(self, network: Network, indices: Sequence[int]) -> Evaluation:
        """Judges single calls of a network that runs only on this computer, and adds that to the verdict."""
        evaluation = evaluate(self.single_calls(network), indices, [Host()], self.job.limits, self.workspace)
        evaluation.add_to(self.verdict)
        return evaluation

    def explain(
        self, evaluation: Evaluation, graph: Path | None, precision: str | None = None, **equipment: Any
    ) -> None:
        """Adds the causes of wrong single calls. `graph` has passed its own gate; `equipment` is more of the Lab."""
        if not (failed := evaluation.wrong):
            return
        model, network, torch = self.model, evaluation.model.networks[ALONE], None
        if model.record.form != "onnx":
            torch = partial(open_torch, model.job, model.record.interface.inputs, self.workspace)
        # The experiments would take an emulator hours.
        candidate = None if failed.recording.in_fp16 else partial(network.open, failed.place, self.workspace)
        lab = Lab(self.workspace, model.record.interface, model.samples.stored, graph, candidate, torch, **equipment)
        with working("Looking for the cause"):
            about = failed.outputs, failed.indices, failed.limits, precision or self.verdict.precision
            diagnose(self.verdict, self.references, *about, lambda: lab)

    def explain_metrics(self, evaluation: Evaluation) -> None:
        """Adds the causes of the first trial with a metric that is past a limit."""

        def search(metric: Metric) -> Found | None:
            if not isinstance(evaluation.model.driver, SingleCalls):
                return None
            measures = {(one.name, one.reference.size): one for one in self.scorer.measures}
            measure = measures[metric.output, metric.size]
            return best_recipe(self.model, self.scorer, measure, evaluation.indices, self.workspace)

        is_wrong = any(has_wrong_outputs(run) for run in self.verdict.runs)
        causes = (list(metric_causes(one.run, self.verdict.precision, is_wrong, search)) for one in evaluation.deciding)
        self.verdict.causes += next(filter(None, causes), [])

    def keep_outputs(self, ran: Trial, path: Path) -> None:
        """Saves the outputs of a few samples, for the next stage's `error_from_previous`."""
        write_samples(path, (ran.outputs[ran.indices.index(index)] for index in self._kept_samples()))

    def measure_from_previous(self, ran: Trial, path: Path) -> None:
        """Sets the verdict's distance to the outputs that the stage before has kept."""
        if ran.run.problems:
            return
        previous, kept, errors = read_samples(path), self._kept_samples(), [0.0]
        for reference in self.references:
            if places := reference.positions_in(kept):
                own = [ran.indices.index(kept[place]) for place in places]
                errors.append(distance(reference, select(previous, places), select(ran.outputs, own)))
        self.verdict.error_from_previous = rounded(max(errors))

    def _kept_samples(self) -> list[int]:
        """They come from those that an int8 target is gated on, and so every gate runs them."""
        samples = self.model.samples
        return samples.few(samples.quantization_split(None)[1], KEPT_SAMPLES)

    def finish(self) -> Verdict:
        """The verdict, with its parts' verdicts and their causes."""
        verdict = self.verdict
        for cause in (one for one in verdict.causes if one.fix and not one.tried):
            cause.fix = f"{cause.fix} {NOT_TRIED}"
        verdict.parts = {name: part.finish() for name, part in self.parts.items()}
        for name, part in verdict.parts.items():
            verdict.causes += [
                one.model_copy(update={"message": f'Part "{name}": {one.message}'}) for one in part.causes
            ]
            verdict.refused = verdict.refused or (part.refused and f'Part "{name}": {part.refused}')
        if verdict.runs:
            outputs = [port.name for port in self.model.record.interface.outputs]
            unused = unused_limits(verdict, self.job.stated, outputs, isinstance(self.job, TargetGateJob))
            verdict.warnings[:0] = [*unused, *self.labels.warnings, *too_few_warnings(verdict.runs[0])]
        return sum_up(verdict)


def gate_with_parts(model: Exported, make: Callable[[str], Gate]) -> Gate:
    """The model's gate. `make` gives the gate of a part by its name, and the model's own for `ALONE`."""
    gate = make(ALONE)
    gate.parts = {name: make(name) for name in model.job.parts}
    return gate
