"""Tuning an int8 target that fails its gate."""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial

from paritygate.pipeline._support.arrays import Arrays, evenly
from paritygate.pipeline._support.errors import GateError, ToolError
from paritygate.pipeline._support.files import fresh_folder
from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline._support.progress import say
from paritygate.pipeline.backends import backend_named
from paritygate.pipeline.convert.built import converted_aside, end_to_end_samples
from paritygate.pipeline.convert.int8 import best_int8, build_int8, calibration_for
from paritygate.pipeline.convert.routes import RouteSearch
from paritygate.pipeline.convert.sources import open_build
from paritygate.pipeline.evaluate.drivers.base import Driver
from paritygate.pipeline.evaluate.drivers.single_calls import SingleCalls
from paritygate.pipeline.evaluate.engine import evaluate
from paritygate.pipeline.evaluate.model import Model, end_to_end_driver
from paritygate.pipeline.evaluate.network import Network, graph_network
from paritygate.pipeline.evaluate.scoring.scorers import make_scorer
from paritygate.pipeline.gate.limits import end_to_end_limits
from paritygate.pipeline.gate.runs import judge_run
from paritygate.pipeline.model.exported import Graphs
from paritygate.pipeline.places.host import Host
from paritygate.pipeline.quantize.ranking import RankedLayer, rank_layers
from paritygate.pipeline.quantize.results import UNUSABLE, Result, limit_use_of, use_by_check_of, use_with_ties_of
from paritygate.pipeline.quantize.search import Search, Tuning
from paritygate.schemas.jobs import ALONE, ConvertJob, TargetGateJob
from paritygate.schemas.params import Quantize
from paritygate.schemas.verdict import Run

SEARCH_SAMPLES = 48
MAX_WEIGHT = 3.0


def tune_target(
    built: ConvertJob, gate: TargetGateJob, graphs: Graphs, budget: float, workspace: Workspace
) -> dict[str, Tuning]:
    """Searches for about `budget` seconds for a method and a few float layers with which an int8 target passes.

    It gives the result for each int8 network in turn, up to the first that cannot be made to pass. A network is
    confirmed end to end, beside the builds of those that have had their turn and the graphs of the others.
    """
    model, deadline, tunings = graphs.model, time.monotonic() + budget, dict[str, Tuning]()
    exact = {
        name: graph_network(model.part(name), graphs.part(name).exported.onnx, workspace) for name in built.networks
    }
    references, networks = model.references(gate.kinds, built.size), dict(exact)
    scorer = make_scorer(references, model.samples.index, graphs.exported.labels, gate.labels, workspace)
    driver = end_to_end_driver(model, gate, references, scorer, exact, workspace)

    def end_to_end(name: str, network: Network) -> Run | None:
        if not driver:
            return None
        whole, limits = Model(networks | {name: network}, driver), end_to_end_limits(gate.limits, gate.stated)
        return evaluate(whole, end_to_end_samples(model, built), [Host()], limits, workspace).trials[0].run

    waiting = sorted(built.networks, key=lambda name: built.part(name).precision == "int8")
    while waiting:
        job, own = built.part(name := waiting.pop(0)), graphs.part(name)
        if job.precision == "int8":
            builds = _RealBuilds(job, gate.part(name), own, partial(end_to_end, name), workspace.inside(name))
            own_deadline = deadline - (deadline - time.monotonic()) * len(waiting) / (len(waiting) + 1)
            tunings[name] = Search(builds, own_deadline).run(builds.calibration.method, job.quantize.keep_float)
            if not (after := tunings[name].after):
                break
            job = job.model_copy(update={"quantize": Quantize(method=after.method, keep_float=after.keep_float)})
        if waiting:
            networks[name] = converted_aside(job, own, workspace, {}).network()
    return tunings


class _RealBuilds:
    """The search's `Builds`, made with the target's own converter and judged by the gate's own limits."""

    def __init__(
        self,
        built: ConvertJob,
        gate: TargetGateJob,
        graphs: Graphs,
        end_to_end: Callable[[Network], Run | None],
        workspace: Workspace,
    ) -> None:
        self._end_to_end = end_to_end
        job = built.model_copy(update={"quantize": built.quantize.model_copy(update={"keep_float": []})})
        self._job, self._model, self._workspace, self._limits = job, graphs.model, workspace, gate.limits
        model, self.backend = graphs.model, backend_named(job.backend)
        self._float = RouteSearch(job, graphs, workspace).choose()
        if not self._float.right or self._float.causes:
            raise GateError(f"{job.target} is wrong in float, which no tuning mends. Its gate names the cause.")
        method = built.quantize.method
        if not method:  # the search starts from what `convert` has chosen
            build, chosen = best_int8(built, graphs, self._float, fresh_folder(workspace.scratch / "attempt"))
            method = chosen.method
            if build.session:
                build.session.close()
        self.calibration = calibration_for(job, graphs, self._float.source.route, method)
        quantize_samples, self.gate_samples, _ = model.samples.quantization_split(job.size)
        self.search_samples = evenly(quantize_samples, SEARCH_SAMPLES)
        self._references = model.references_among(quantize_samples, gate.kinds)
        self._for_search, self._for_gate = (
            SingleCalls(
                model.samples.stored,
                own,
                make_scorer(own, model.samples.index, graphs.exported.labels, gate.labels, workspace),
            )
            for own in (self._references, model.references(gate.kinds, job.size))
        )
        self.methods: Sequence[str] = self._float.counter.cheapest_first(self.backend.methods_to_search(job))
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
            self._float.source.interface.tail,
        )

    def _harm(self, plain: Result, outputs: Sequence[Arrays], indices: Sequence[int]) -> float:
        """How much of the limits these outputs use. Each check counts by its use in the plain int8 build."""
        run = judge_run(self._references, outputs, indices, self._limits)
        if run.problems:
            return UNUSABLE
        used = use_by_check_of(run)
        weights = {key: min(plain.use_by_check.get(key, 1.0), MAX_WEIGHT) ** 2 + 0.01 for key in used}
        return math.sqrt(sum(weights[key] * share**2 for key, share in used.items()) / sum(weights.values()))

    def attempt(self, method: str, keep_float: list[str], on_gate: bool = False) -> Result:
        workspace, start = self._workspace.inside("attempt"), time.monotonic()
        folder, result = workspace.scratch, Result(method, keep_float)
        calibration = replace(self.calibration, method=method, keep_float=keep_float)
        try:
            build = build_int8(self._job, self._float.source, calibration, folder)[0]
            with open_build(self.backend, build, folder, self._job.arithmetic, workspace) as session:
                network = Network(lambda: nullcontext(session))

                def judged(driver: Driver, indices: list[int]) -> Run:
                    return (
                        evaluate(Model({ALONE: network}, driver), indices, [Host()], self._limits, workspace)
                        .trials[0]
                        .run
                    )

                run = judged(self._for_search, self.search_samples)
                for metric in run.metrics:  # on other samples than the gate's, only the drop means the same
                    metric.checks = [check for check in metric.checks if check.name == "max_metric_drop"]
                size = sum(file.stat().st_size for file in self.backend.model_files(folder))
                result = Result(
                    method, keep_float, size, limit_use_of(run), use_by_check_of(run), use_with_ties_of(run)
                )
                self.seconds = time.monotonic() - start
                if on_gate:
                    gated = judged(self._for_gate, self.gate_samples)
                    result = replace(result, gate=(gated.passed and self._end_to_end(network)) or gated)
            say(f"  {method}, {len(keep_float)} nodes in float: uses {result.limit_use:.0%} of the limits")
        except ToolError as error:
            say(f"  {method}, {len(keep_float)} nodes in float: {error.reason}")
        return result
