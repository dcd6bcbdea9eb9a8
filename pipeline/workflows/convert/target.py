"""Converting for one target: find a route that is right in float, and only then lower the precision."""

import shutil
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from paritygate.pipeline._support.arrays import select
from paritygate.pipeline._support.errors import ToolError, UserError, some
from paritygate.pipeline._support.files import fresh_folder, write_json
from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline._support.progress import working
from paritygate.pipeline.backends import backend_named
from paritygate.pipeline.backends.base import Calibration, Source
from paritygate.pipeline.data.ports import as_application
from paritygate.pipeline.devices.session import Session
from paritygate.pipeline.passes.registry import FOR_FP16
from paritygate.pipeline.workflows.convert.hardening import Hardening
from paritygate.pipeline.workflows.convert.routes import Failure, FloatBuild, RouteSearch
from paritygate.pipeline.workflows.convert.sources import open_build, prepare_source
from paritygate.pipeline.workflows.recording import record
from paritygate.pipeline.workflows.results import RECORD, Converted, Graphs
from paritygate.schemas.jobs import ConvertJob
from paritygate.schemas.manifest import Quantization
from paritygate.schemas.records import Conversion

FEW_TO_QUANTIZE = 32
KEPT_RECORDING_BYTES = 1_000_000  # a larger recording is not worth its disk once the gate has passed


def convert_target(job: ConvertJob, graphs: Graphs, folder: Path, handover: Path, workspace: Workspace) -> Converted:
    """Writes the target's model files and their record into `folder`. It raises ToolError if no route converts."""
    result, search = Converted(job, folder, handover), RouteSearch(job, graphs, workspace)
    chosen, finish = search.choose(), partial(_finish, graphs=graphs, result=result, workspace=workspace)
    try:
        conversion = finish(chosen)
    except ToolError as error:
        route = chosen.source.route
        for other in search.with_fewer_repairs(
            Failure(route, search.outcome_of(error, route), chosen.repairs, error=error)
        ):
            with suppress(ToolError):
                chosen, conversion = other, finish(other)
                break
        else:
            raise
    if result.backend.runs_on_arm and job.precision != "fp32" and chosen.right and not chosen.causes:
        conversion = Hardening(search, finish, graphs, result, workspace).run(chosen, conversion)
    conversion.attempts = search.attempts
    write_json(folder / RECORD, conversion)
    if result.simulated.exists() and result.simulated.stat().st_size > KEPT_RECORDING_BYTES:
        handover.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(result.simulated, handover)
    return result


def _finish(chosen: FloatBuild, graphs: Graphs, result: Converted, workspace: Workspace) -> Conversion:
    """Makes the target's own precision from a float build."""
    job, backend, samples = result.job, result.backend, graphs.model.samples
    gate_samples, calibration, notes, warnings = samples.gated(job.size), None, [], []
    if job.precision == "int8":
        quantize_samples, gate_samples, note = samples.quantization_split(job.size)
        calibration, notes = calibration_for(job, graphs, chosen.source.route), [note]
        if len(quantize_samples) < FEW_TO_QUANTIZE:
            warnings.append(f"Only {len(quantize_samples)} samples set the int8 ranges. Use 100 or more.")
    float_build = simulation = None
    if job.precision == backend.float_precision:
        build = chosen.build
        for file in backend.model_files(chosen.folder):
            shutil.move(file, result.folder / file.name)
        if build.session:
            simulation = chosen.recording
            shutil.move(chosen.outputs, result.simulated)
    else:
        float_build = chosen.recording
        shutil.copyfile(chosen.outputs, result.float_outputs)
        with working(f"Building {job.precision}"):
            build = backend.build(chosen.source, job, job.precision, result.folder, calibration)
        if build.session:
            with build.session as session:
                session.rebind(as_application(session.interface, job.app))
                simulation = record(session, samples, gate_samples, result.simulated)
    quantization = calibration and Quantization(
        method=calibration.method, keep_float=calibration.keep_float, samples=len(calibration.samples)
    )
    return Conversion(
        route=chosen.source.route,
        attempts=[],
        repairs=chosen.source.repairs + build.repairs,
        kept_in_fp32=build.kept_in_fp32,
        left_out=chosen.left_out,
        conditions=chosen.repairs.conditions,
        causes=chosen.causes,
        right_in_float=chosen.right,
        warnings=warnings + build.warnings,
        interface=build.interface,
        options=chosen.source.learnt,
        quantization=quantization,
        gate_samples=gate_samples,
        notes=notes,
        float_build=float_build,
        simulation=simulation,
    )


def calibration_for(job: ConvertJob, graphs: Graphs, route: str) -> Calibration:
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
    method = job.quantize.method or backend_named(job.backend).methods[0]
    return Calibration(select(samples.stored, indices), method, job.quantize.keep_float, graph)


def source_again(
    job: ConvertJob, graphs: Graphs, done: Conversion, workspace: Workspace, without: Sequence[str] = ()
) -> Source:
    """What the converter was given for that conversion, in a scratch folder of its own, but for those repairs."""
    workspace = replace(workspace, scratch=Path(tempfile.mkdtemp(dir=workspace.scratch)))
    skipped, fit = [*job.skip_repairs, *done.left_out, *without], bool(set(FOR_FP16).intersection(done.repairs))
    source = prepare_source(graphs, job, done.route, skipped, workspace, prove=False, fit=fit)[0]
    return replace(source, learnt=dict(done.options), in_fp32=done.kept_in_fp32)


def rebuild(
    job: ConvertJob, graphs: Graphs, done: Conversion, precision: str, workspace: Workspace, without: Sequence[str] = ()
) -> Session:
    """Makes and loads that conversion again, in any precision and without those repairs. The build is not kept."""
    backend, source = backend_named(job.backend), source_again(job, graphs, done, workspace, without)
    calibration = calibration_for(job, graphs, done.route) if precision == "int8" else None
    folder = fresh_folder(source.workspace.scratch / "build")
    arithmetic = "fp32" if precision == "fp32" else job.arithmetic
    build = backend.build(source, job, precision, folder, calibration)
    return open_build(backend, build, folder, arithmetic, source.workspace)
