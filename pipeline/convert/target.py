"""Converting for one target: find a route that is right in float, and only then lower the precision."""

import shutil
import tempfile
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from paritygate.pipeline._support.errors import ToolError, Unavailable, UserError, some
from paritygate.pipeline._support.files import fresh_folder, write_json
from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline._support.progress import announced, say, working
from paritygate.pipeline.backends import backend_named
from paritygate.pipeline.backends.base import Source
from paritygate.pipeline.convert.converted import Converted, emulator_required
from paritygate.pipeline.convert.fixes import slow_tail_warning
from paritygate.pipeline.convert.fp16_repair import Fp16Repair
from paritygate.pipeline.convert.int8 import (
    best_int8,
    build_int8,
    build_uncalibrated,
    calibration_for,
    only_disk,
    size_warnings,
)
from paritygate.pipeline.convert.made_up import RECORDING, record_made_up
from paritygate.pipeline.convert.routes import Failure, FloatBuild, RouteSearch
from paritygate.pipeline.convert.sources import open_build, prepare_source
from paritygate.pipeline.convert.work import NEGLIGIBLE
from paritygate.pipeline.data.ports import as_application, is_dynamic
from paritygate.pipeline.evaluate.recording import record
from paritygate.pipeline.gate.limits import limits_of, merged_limits
from paritygate.pipeline.model.exported import RECORD, Exported, Graphs
from paritygate.pipeline.passes.registry import CUT_DECODING, FOR_FP16
from paritygate.pipeline.places.arm64 import Arm64
from paritygate.pipeline.places.session import Session
from paritygate.pipeline.probes.rounds import probe_build
from paritygate.schemas.jobs import ConvertJob
from paritygate.schemas.manifest import Quantization
from paritygate.schemas.records import Conversion
from paritygate.schemas.verdict import Role

FEW_TO_QUANTIZE = 32
Finish = Callable[[FloatBuild], Conversion]


def convert_target(
    job: ConvertJob, graphs: Graphs, folder: Path, large_outputs: Path, workspace: Workspace
) -> Converted:
    """Writes each network's model files and their record into `folder`. It raises ToolError if no route converts."""
    require_convertible(job, graphs.model)
    result = Converted(job, folder, large_outputs)
    for name in announced(job.networks):
        (own := result.part(name)).folder.mkdir(parents=True, exist_ok=True)
        with emulator_required(own.job):
            _convert_network(own, graphs.part(name), workspace.inside(name))
    return result


def require_convertible(job: ConvertJob, model: Exported) -> None:
    """Raises UserError if the runtime needs fixed shapes, and `join` gives a part several."""
    for name in job.parts if not backend_named(job.backend).has_dynamic_shapes else ():
        ports = model.part(name).whole.index.inputs
        if varying := [f"{port.name} {port.shape}" for port in ports if is_dynamic(port)]:
            raise UserError(
                f'targets.{job.target}: {job.backend} needs fixed shapes, but `join` gives the part "{name}" '
                f"several for {some(varying)}. Pad to one shape in `join`, and mask what was padded."
            )


def _convert_network(result: Converted, graphs: Graphs, workspace: Workspace) -> None:
    job, search = result.job, RouteSearch(result.job, graphs, workspace)
    if job.emulate != "never" and result.is_fp16_on_arm:  # it starts while the converter leaves a core idle
        runtime = result.backend.runtime(job.arithmetic, job.platform, job.tools, graphs.model.record.interface)
        Arm64().prepare(runtime, workspace)
    chosen, finish = search.choose(), partial(_finish, graphs=graphs, result=result, workspace=workspace)
    new_repair = partial(Fp16Repair, search, finish, graphs, result, workspace)
    conversion = _with_shortcuts(search.with_shortcuts(chosen), finish, new_repair)
    conversion = conversion or _without_shortcuts(chosen, search, finish, new_repair, result)
    conversion.attempts = search.attempts
    write_json(result.folder / RECORD, conversion)
    result.set_large_outputs_aside()


def _with_shortcuts(
    quick: FloatBuild | None, finish: Finish, new_repair: Callable[[], Fp16Repair]
) -> Conversion | None:
    """None unless it passes on the screen and the emulator too, so that no shortcut blocks a model."""
    if not quick:
        return None
    try:
        conversion = (repair := new_repair()).run(quick, finish(quick))
    except Unavailable:
        raise
    except ToolError:
        return None
    return conversion if repair.has_passed else None


def _without_shortcuts(
    chosen: FloatBuild, search: RouteSearch, finish: Finish, new_repair: Callable[[], Fp16Repair], result: Converted
) -> Conversion:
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
    # The gate's limits for a float build are looser than the search's, so one that is not right may yet be released.
    may_pass = chosen.right or chosen.error <= limits_of(merged_limits("float_build"), "")["max_error"]
    if result.backend.runs_on_cpu and result.job.precision != "fp32" and may_pass and not chosen.causes:
        return new_repair().run(chosen, conversion)
    return conversion


def _finish(chosen: FloatBuild, graphs: Graphs, result: Converted, workspace: Workspace) -> Conversion:
    """Makes the target's own precision from a float build."""
    job, backend, samples = result.job, result.backend, graphs.model.samples
    gate_samples, calibration, notes, warnings = samples.gated(job.size), None, [], []
    if job.precision == "int8":
        quantize_samples, gate_samples, note = samples.quantization_split(job.size)
        notes = [note]
        if len(quantize_samples) < FEW_TO_QUANTIZE:
            warnings.append(f"Only {len(quantize_samples)} samples set the int8 ranges. Use 100 or more.")
    if why := chosen.repairs.why_cut:
        say("  The decoding is cut off and left to the host, since int8 would ruin it")
        notes.append(
            f"The decoding is cut off and left to the host, since in int8 {why}. The file gives the "
            f"{len(chosen.source.interface.outputs)} tensors in front of it, and the gate has judged both pieces "
            f"together. To keep it in the file, set skip_repairs: [{CUT_DECODING}]."
        )
    if cut := chosen.repairs.faster_cut:
        warnings.append(slow_tail_warning(job, cut))
    recordings, probed = [], chosen.probed
    if job.precision == backend.float_precision:
        build = chosen.build
        for file in backend.model_files(chosen.folder):
            shutil.move(file, result.folder / file.name)
        if build.session:
            recordings.append(result.keep(chosen.recording, chosen.outputs))
            if (chosen.folder / RECORDING).exists():
                shutil.move(chosen.folder / RECORDING, result.folder / RECORDING)
    else:
        recordings.append(
            result.keep(chosen.recording.model_copy(update={"place": Role.FLOAT_BUILD.value}), chosen.outputs)
        )
        with working(f"Building {job.precision}"):
            if job.precision == "int8":
                build, calibration = best_int8(job, graphs, chosen, result.folder)
            else:
                build = build_uncalibrated(job, chosen.source, job.precision, result.folder)
        warnings += size_warnings(job, graphs, result.folder, chosen.folder) if job.precision != "fp16" else ()
        if calibration and calibration.decisions and (noisy := calibration.decisions.too_noisy):
            notes.append(f"These layers would be too noisy in int8, and stay in float: {some(noisy)}.")
        if build.session:
            with build.session as session:
                record_made_up(session, graphs.model, job.size, result.folder, workspace)
                about = f"The {job.precision} build", merged_limits(job.precision), job.kinds, workspace
                probed = probe_build(graphs.model, job.size, probed, lambda: nullcontext(session), *about)
                session.rebind(as_application(session.interface, job.app))
                outputs = workspace.scratch / "simulated.outputs"
                recordings.append(result.keep(record(session, samples, gate_samples, outputs), outputs))
    quantization = calibration and Quantization(
        method=calibration.method, keep_float=calibration.keep_float, samples=len(calibration.samples)
    )
    cost, method = None, calibration.method if calibration else None
    try:
        cost = chosen.counter.cost_of(build, result.files)
        if job.precision not in ("fp32", "fp16"):
            cost.work_against_float = chosen.counter.against_float(build, method, chosen.build)
        if said := only_disk(job, cost, method):  # of a weights-only precision, that is no surprise
            (warnings if method and cost.multiply_adds > NEGLIGIBLE else notes).append(said)
    except ToolError as error:  # it says nothing of whether the build is right
        notes.append(f"Its cost could not be counted: {error.reason}")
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
        recordings=recordings,
        probed=probed,
        sizes=chosen.source.sizes,
        cost=cost,
    )


def source_again(
    job: ConvertJob, graphs: Graphs, done: Conversion, workspace: Workspace, without: Sequence[str] = ()
) -> Source:
    """What the converter was given for that conversion, in a scratch folder of its own, but for those repairs."""
    workspace = replace(workspace, scratch=Path(tempfile.mkdtemp(dir=workspace.scratch)))
    skipped, fit = [*job.skip_repairs, *done.left_out, *without], bool(set(FOR_FP16).intersection(done.repairs))
    source = prepare_source(graphs, job, done.route, skipped, workspace, prove=False, fit=fit)[0]
    taken = [name for name in backend_named(job.backend).shortcuts if name in done.repairs and name not in without]
    source = replace(source, sizes=done.sizes or source.sizes, shortcuts=taken)
    return replace(source, learnt=dict(done.options), in_fp32=done.kept_in_fp32)


def rebuild(
    job: ConvertJob, graphs: Graphs, done: Conversion, precision: str, workspace: Workspace, without: Sequence[str] = ()
) -> Session:
    """Makes and loads that conversion again, in any precision and without those repairs. The build is not kept."""
    backend, source = backend_named(job.backend), source_again(job, graphs, done, workspace, without)
    folder = fresh_folder(source.workspace.scratch / "build")
    arithmetic = "fp32" if precision == "fp32" else job.arithmetic
    if precision == "int8":
        method = done.quantization.method if done.quantization else None
        build = build_int8(job, source, calibration_for(job, graphs, done.route, method), folder)[0]
    else:
        build = build_uncalibrated(job, source, precision, folder)
    return open_build(backend, build, folder, arithmetic, source.workspace)
