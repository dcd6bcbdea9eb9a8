"""Real int8 builds of one target, each judged by the gate's own limits."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from paritygate.pipeline.arrays import Arrays, evenly, write_samples
from paritygate.pipeline.convert.run import Converter
from paritygate.pipeline.errors import GateError, ToolError
from paritygate.pipeline.files import fresh_folder
from paritygate.pipeline.gate.reference import Reference
from paritygate.pipeline.gate.runs import allowance_used, judge_run, worst_error
from paritygate.pipeline.process.workspace import Workspace
from paritygate.pipeline.progress import say
from paritygate.schemas.jobs import ConvertJob, TargetGateJob
from paritygate.schemas.verdict import Run

SEARCH_SAMPLES = 48
UNUSABLE = 1e6
MAX_WEIGHT = 3.0


@dataclass(frozen=True)
class Result:
    method: str
    keep_float: list[str]
    size: int = 0
    strain: float = UNUSABLE  # on the search's samples: the largest share of any limit that is used
    allowances: dict[tuple[str, str], float] = field(default_factory=dict)  # the same, by output and check
    tied_strain: float = 0.0  # the share of the agreement limit that is used if near-ties count too
    gate: Run | None = None  # on the gate's own samples, where they were run


class Builds:
    def __init__(self, built: ConvertJob, gate: TargetGateJob, workspace: Workspace) -> None:
        job = built.model_copy(update={"quantize": built.quantize.model_copy(update={"keep_float": []})})
        self.converter, self._limits = Converter(job, workspace), gate.limits
        model, self.backend = self.converter.model, self.converter.backend
        self._float = self.converter.choose_route()
        if not any(attempt.outcome == "right" for attempt in self.converter.attempts):
            raise GateError(f"{job.target} is wrong in float, which no tuning mends. `dvc repro` names the cause.")
        self.calibration = self.converter.calibration(self._float.source.route)
        quantize_samples, self.gate_samples, _ = model.samples.quantization_split(job.size)
        self.search_samples = evenly(quantize_samples, SEARCH_SAMPLES)
        self._gate_references = model.samples.references(model.reference, gate.kinds, job.size)
        entries, sizes = model.samples.index.entries, model.samples.index.sizes
        at_size = [[index for index in quantize_samples if entries[index].size == place] for place in range(len(sizes))]
        self._references = [Reference(model.reference, own, model.samples.labels, gate.kinds) for own in at_size if own]
        self.seconds = 0.0  # of the latest build; the first also gathers the ranges

    def harm(self, plain: Result, outputs: Sequence[Arrays], indices: Sequence[int]) -> float:
        """How much of the limits these outputs use. Each check counts as much as the plain int8 build strains it."""
        run = judge_run(self._references, outputs, indices, self._limits)
        if run.problems:
            return UNUSABLE
        used = _allowances(run)
        weights = {key: min(plain.allowances.get(key, 1.0), MAX_WEIGHT) ** 2 + 0.01 for key in used}
        return math.sqrt(sum(weights[key] * share**2 for key, share in used.items()) / sum(weights.values()))

    def attempt(self, method: str, keep_float: list[str], on_gate: bool = False) -> Result:
        converter, start = self.converter, time.monotonic()
        scratch, stored = converter.workspace.scratch, converter.model.samples.stored
        folder, result = fresh_folder(scratch / "attempt"), Result(method, keep_float)
        calibration = replace(self.calibration, method=method, keep_float=keep_float)
        try:
            build = self.backend.build(self._float.source, converter.job, "int8", folder, calibration)
            with converter.session(build, folder, "int8") as session:
                got = write_samples(scratch / "search.bin", (session.run(stored[i]) for i in self.search_samples))
                size = sum(file.stat().st_size for file in self.backend.model_files(folder))
                run = judge_run(self._references, got, self.search_samples, self._limits)
                result = Result(method, keep_float, size, strain_of(run), _allowances(run), _tied_strain(run))
                self.seconds = time.monotonic() - start
                if on_gate:
                    got = write_samples(scratch / "gate.bin", session.run_all(stored, self.gate_samples, "Gating"))
                    result = replace(
                        result, gate=judge_run(self._gate_references, got, self.gate_samples, self._limits)
                    )
            say(f"  {method}, {len(keep_float)} nodes in float: uses {result.strain:.0%} of the limits")
        except ToolError as error:
            say(f"  {method}, {len(keep_float)} nodes in float: {error.reason}")
        return result


def _allowances(run: Run) -> dict[tuple[str, str], float]:
    return {(one.name, check.name): min(allowance_used(check), UNUSABLE) for one in run.outputs for check in one.checks}


def _tied_strain(run: Run) -> float:
    checks = [(one, check) for one in run.outputs for check in one.checks if check.name == "min_agreement"]
    return max(
        (allowance_used(check.model_copy(update={"value": one.exact_agreement})) for one, check in checks), default=0
    )


def strain_of(run: Run) -> float:
    checks = [check for output in run.outputs for check in output.checks]
    return UNUSABLE if run.problems else min(max(map(allowance_used, checks)), UNUSABLE)


def describe(result: Result) -> str:
    if not result.gate:
        return "no usable build"
    agreements = [one.exact_agreement for one in result.gate.outputs if one.exact_agreement is not None]
    decisions = f", {min(agreements):.1%} of decisions kept" if agreements else ""
    figures = f"{result.size / 1e6:.3g} MB, error {worst_error(result.gate):.3g}{decisions}"
    return f"{figures}: {'passes' if result.gate.passed else 'fails'}"
