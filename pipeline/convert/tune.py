"""Tuning an int8 target that fails its gate."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from paritygate.pipeline._support.arrays import Arrays, evenly, write_samples
from paritygate.pipeline._support.errors import GateError, ToolError
from paritygate.pipeline._support.files import fresh_folder
from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline._support.progress import say
from paritygate.pipeline.backends import backend_named
from paritygate.pipeline.convert.int8 import best_int8, build_int8, calibration_for
from paritygate.pipeline.convert.routes import RouteSearch
from paritygate.pipeline.convert.sources import open_build
from paritygate.pipeline.evaluate.scoring.scorers import make_scorer
from paritygate.pipeline.gate.runs import judge_run
from paritygate.pipeline.model.exported import Graphs
from paritygate.pipeline.quantize.ranking import RankedLayer, rank_layers
from paritygate.pipeline.quantize.results import UNUSABLE, Result, allowances_of, strain_of, tied_strain_of
from paritygate.pipeline.quantize.search import Search, Tuning
from paritygate.schemas.jobs import ConvertJob, TargetGateJob

SEARCH_SAMPLES = 48
MAX_WEIGHT = 3.0


def tune_target(built: ConvertJob, gate: TargetGateJob, graphs: Graphs, budget: float, workspace: Workspace) -> Tuning:
    """Searches for about `budget` seconds for a method and a few float layers with which an int8 target passes."""
    deadline = time.monotonic() + budget
    builds = _RealBuilds(built, gate, graphs, workspace)
    return Search(builds, deadline).run(builds.calibration.method, built.quantize.keep_float)


class _RealBuilds:
    """The search's `Builds`, made with the target's own converter and judged by the gate's own limits."""

    def __init__(self, built: ConvertJob, gate: TargetGateJob, graphs: Graphs, workspace: Workspace) -> None:
        job = built.model_copy(update={"quantize": built.quantize.model_copy(update={"keep_float": []})})
        self._job, self._model, self._workspace, self._limits = job, graphs.model, workspace, gate.limits
        model, self.backend = graphs.model, backend_named(job.backend)
        self._float = RouteSearch(job, graphs, workspace).choose()
        if not self._float.right or self._float.causes:
            raise GateError(f"{job.target} is wrong in float, which no tuning mends. Its gate names the cause.")
        method = built.quantize.method
        if not method and not built.quantize.keep_float:  # the search starts from what `convert` has chosen
            build, chosen = best_int8(job, graphs, self._float.source, fresh_folder(workspace.scratch / "attempt"))
            method = chosen.method
            if build.session:
                build.session.close()
        self.calibration = calibration_for(job, graphs, self._float.source.route, method)
        quantize_samples, self.gate_samples, _ = model.samples.quantization_split(job.size)
        self.search_samples = evenly(quantize_samples, SEARCH_SAMPLES)
        self._gate_references = model.references(gate.kinds, job.size)
        labels = graphs.exported.labels
        self._scorer = make_scorer(self._gate_references, model.samples.index, labels, gate.labels, workspace)
        self._references = model.references_among(quantize_samples, gate.kinds)
        self._search_scorer = make_scorer(self._references, model.samples.index, labels, gate.labels, workspace)
        self.methods = self.backend.methods_to_search(job)
        self.seconds = 0.0  # of the latest build; the first also gathers the ranges

    def rank(self, plain: Result, deadline: float) -> list[RankedLayer]:
        return rank_layers(
            self.calibration.graph,
            self._model.record.interface,
            self._model.samples.stored,
            self.search_samples,
            self.backend.kernels(plain.method) is None,  # a vendor's quantiser rounds every tensor
            partial(self._harm, plain),
            deadline,
            self._workspace,
        )

    def _harm(self, plain: Result, outputs: Sequence[Arrays], indices: Sequence[int]) -> float:
        """How much of the limits these outputs use. Each check counts as much as the plain int8 build strains it."""
        run = judge_run(self._references, outputs, indices, self._limits)
        if run.problems:
            return UNUSABLE
        used = allowances_of(run)
        weights = {key: min(plain.allowances.get(key, 1.0), MAX_WEIGHT) ** 2 + 0.01 for key in used}
        return math.sqrt(sum(weights[key] * share**2 for key, share in used.items()) / sum(weights.values()))

    def attempt(self, method: str, keep_float: list[str], on_gate: bool = False) -> Result:
        scratch, stored, start = self._workspace.scratch, self._model.samples.stored, time.monotonic()
        folder, result = fresh_folder(scratch / "attempt"), Result(method, keep_float)
        calibration = replace(self.calibration, method=method, keep_float=keep_float)
        try:
            build = build_int8(self._job, self._float.source, calibration, folder)[0]
            with open_build(self.backend, build, folder, self._job.arithmetic, self._workspace) as session:
                got = write_samples(scratch / "search.bin", (session.run(stored[i]) for i in self.search_samples))
                size = sum(file.stat().st_size for file in self.backend.model_files(folder))
                run = judge_run(self._references, got, self.search_samples, self._limits)
                self._search_scorer.judge(run, got, self.search_samples, self._limits)
                for metric in run.metrics:  # on other samples than the gate's, only the drop means the same
                    metric.checks = [check for check in metric.checks if check.name == "max_metric_drop"]
                result = Result(method, keep_float, size, strain_of(run), allowances_of(run), tied_strain_of(run))
                self.seconds = time.monotonic() - start
                if on_gate:
                    got = write_samples(scratch / "gate.bin", session.run_all(stored, self.gate_samples, "Gating"))
                    gated = judge_run(self._gate_references, got, self.gate_samples, self._limits)
                    self._scorer.judge(gated, got, self.gate_samples, self._limits)
                    result = replace(result, gate=gated)
            say(f"  {method}, {len(keep_float)} nodes in float: uses {result.strain:.0%} of the limits")
        except ToolError as error:
            say(f"  {method}, {len(keep_float)} nodes in float: {error.reason}")
        return result
