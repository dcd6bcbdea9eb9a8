"""Making a target's int8 build: with its own `method`, or else with the cheapest default that is accurate enough."""

import math
import shutil
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

from paritygate.pipeline._support.arrays import select
from paritygate.pipeline._support.errors import ToolError, UserError, some
from paritygate.pipeline._support.files import fresh_folder
from paritygate.pipeline._support.progress import say
from paritygate.pipeline.backends import backend_named
from paritygate.pipeline.backends.base import Build, Calibration, Source
from paritygate.pipeline.convert.routes import FloatBuild
from paritygate.pipeline.convert.sources import open_build
from paritygate.pipeline.convert.work import PAYS
from paritygate.pipeline.evaluate.engine import evaluate
from paritygate.pipeline.evaluate.model import single_calls
from paritygate.pipeline.evaluate.network import Network
from paritygate.pipeline.gate.limits import merged_limits
from paritygate.pipeline.model.exported import Graphs
from paritygate.pipeline.model.float_form import float_form_in
from paritygate.pipeline.places.host import Host
from paritygate.pipeline.quantize.quantizer import with_decisions, with_int8_tables
from paritygate.pipeline.quantize.results import limit_use_of
from paritygate.schemas.cost import Cost
from paritygate.schemas.jobs import ConvertJob

TRIAL_SAMPLES, SECOND_TRIAL_SAMPLES = 16, 64  # the second only where the first leaves doubt
BEYOND_DOUBT, GOOD_ENOUGH = 0.35, 0.65  # of the default limits; the gate has other samples, and a phone adds noise
CLEARLY_BETTER = 0.7  # a slower method must use less than this share of what a faster one does
WORTH_INT8 = 0.9  # of the size in fp16
SMALLEST_MODEL = 100_000  # bytes in fp16; below that, a file is mostly its description of the graph


def calibration_for(job: ConvertJob, graphs: Graphs, route: str, method: str | None = None) -> Calibration:
    """The samples, the method and the float nodes of an int8 build."""
    from paritygate.pipeline.passes.graphs import load_graph

    samples, graph = graphs.model.samples, graphs.of_route(route).onnx
    if not (indices := samples.quantization_split(job.size)[0]):
        raise UserError(f"models.{job.model}.calibration has no sample to quantise on. Add more samples.")
    nodes = [str(node.name) for node in load_graph(graph).graph] if job.quantize.keep_float else []
    if unknown := [name for name in job.quantize.keep_float if name not in nodes]:
        raise UserError(
            f"targets.{job.target}.quantize.keep_float: {graph} has no node {some(unknown)}. "
            f"Correct the names, or run `paritygate tune {job.target}`."
        )
    method = method or job.quantize.method or backend_named(job.backend).methods[0]
    is_learned = float_form_in(graphs.model.folder).levels > 0
    return Calibration(select(samples.stored, indices), method, job.quantize.keep_float, graph, is_learned)


def build_uncalibrated(job: ConvertJob, source: Source, precision: str, folder: Path) -> Build:
    """In any precision that needs no samples."""
    source = with_int8_tables(source) if precision.endswith("-weights") else source
    return backend_named(job.backend).build(source, job, precision, folder)


def build_int8(job: ConvertJob, source: Source, calibration: Calibration, folder: Path) -> tuple[Build, Calibration]:
    """The build, and the calibration with the quantiser's decisions."""
    backend = backend_named(job.backend)
    calibration = with_decisions(backend, source, calibration)
    return backend.build(source, job, "int8", folder, calibration), calibration


def best_int8(job: ConvertJob, graphs: Graphs, chosen: FloatBuild, folder: Path) -> tuple[Build, Calibration]:
    """It goes by the default limits and by samples that set the ranges, so the gate's own play no part."""
    backend, source = backend_named(job.backend), chosen.source
    calibration = calibration_for(job, graphs, source.route)
    methods = (
        [job.quantize.method] if job.quantize.method else chosen.counter.cheapest_first(backend.default_methods(job))
    )
    if job.quantize.keep_float:
        methods = methods[:1]
    if calibration.has_learned_ranges:  # a vendor's quantiser would measure its own
        methods = [method for method in methods if backend.kernels(method)] or methods
    if len(methods) == 1:
        return build_int8(job, source, replace(calibration, method=methods[0]), folder)
    best, least, errors = None, math.inf, []
    for method in methods:
        own = fresh_folder(source.workspace.scratch / f"int8-{method}")
        try:
            build, decided = build_int8(job, source, replace(calibration, method=method), own)
            limit_use = _limit_use(job, graphs, build, own, source)
        except ToolError as error:
            say(f"  Method {method}: {error.reason}")
            errors.append(error)
            continue
        say(f"  Method {method} uses {limit_use:.0%} of the default limits")
        is_better = limit_use < least * (1 if least > 1 or limit_use <= GOOD_ENOUGH else CLEARLY_BETTER)
        if (dropped := best and best[0] if is_better else build) and dropped.session:
            dropped.session.close()
        best, least = ((build, decided, own), limit_use) if is_better else (best, least)
        if least <= GOOD_ENOUGH:
            break
    if not best:
        raise errors[0]
    for file in backend.model_files(best[2]):
        shutil.move(file, folder / file.name)
    return best[:2]


def _limit_use(job: ConvertJob, graphs: Graphs, build: Build, folder: Path, source: Source) -> float:
    model, own = graphs.model, graphs.model.samples.quantization_split(job.size)[0]
    session = open_build(backend_named(job.backend), build, folder, job.arithmetic, source.workspace)
    trial = single_calls(Network(lambda: nullcontext(session)), model, model.references_among(own, job.int8_kinds))

    def on(count: int) -> float:
        indices = model.samples.few(own, count)
        return limit_use_of(evaluate(trial, indices, [Host()], merged_limits("int8"), source.workspace).trials[0].run)

    with nullcontext() if build.session else session:  # a simulator's must stay open
        use = on(TRIAL_SAMPLES)
        return on(SECOND_TRIAL_SAMPLES) if BEYOND_DOUBT < use < 1.5 and len(own) > TRIAL_SAMPLES else use


def only_disk(job: ConvertJob, cost: Cost, method: str | None) -> str | None:
    """A sentence that says so, with the reason, if quantising is not expected to make the model faster."""
    if cost.work_against_float is None or cost.work_against_float <= PAYS:
        return None
    if cost.npu:
        reason = f"by its compiler's count, it has {cost.work_against_float:.0%} of fp16's cycles or memory traffic"
    elif cost.int8_share:
        reason = f"by count, it does {cost.work_against_float:.0%} of the work that it would in float"
    else:
        reason = "it computes in float, from weights that are stored as integers"
    by = f" with the method `{method}`" if method else ""
    return f"{job.precision}{by} saves only disk here: {reason}. If the size does not matter, use `precision: fp16`."


def size_warnings(job: ConvertJob, graphs: Graphs, folder: Path, float_folder: Path) -> Iterator[str]:
    """A warning, with its reason, if the target is hardly smaller than it would be in fp16."""
    from paritygate.pipeline.quantize.weights import float_bytes_by_operator

    backend = backend_named(job.backend)
    size, in_float = (sum(file.stat().st_size for file in backend.model_files(one)) for one in (folder, float_folder))
    if not SMALLEST_MODEL < (in_fp16 := in_float / (2 if backend.float_precision == "fp32" else 1)) < size / WORTH_INT8:
        return
    held = float_bytes_by_operator(graphs.simplified.onnx, job.quantize.keep_float)
    reasons = [
        f"{name} ({count / held.total():.0%})" for name, count in held.most_common(3) if count > held.total() / 10
    ]
    yield (
        f"It takes {size / 1e6:.2g} MB, and about {in_fp16 / 1e6:.2g} MB would do in fp16. Its weights are in "
        f"{some(reasons)}, which {job.precision} on {job.backend} leaves in float, or which are small beside "
        "the scales and the steps around them. Consider `precision: fp16`."
    )
