"""Writing a release: whole or not at all, and only from what has passed."""

import shutil
from pathlib import Path

from paritygate.pipeline.backends import backend_named
from paritygate.pipeline.calibration.samples import SAMPLES_FILE
from paritygate.pipeline.errors import GateError
from paritygate.pipeline.files import files_under, read_json, sha256, write_json
from paritygate.pipeline.layout import ModelPaths, Step, job_file
from paritygate.pipeline.receipts import require_current, require_passed
from paritygate.schemas import jobs
from paritygate.schemas.manifest import Manifest, ReleasedGraph, ReleasedTarget
from paritygate.schemas.records import Conversion, ExportRecord
from paritygate.schemas.verdict import Verdict

MANIFEST = "manifest.json"
ONNX = "onnx/model.onnx"


def assemble(job: jobs.ReleaseJob, scratch: Path) -> Manifest:
    paths = ModelPaths(job.model)
    require_current(paths.calibrate.receipt)
    for step in paths.export, paths.simplify, *map(paths.target, job.targets):
        require_passed(step)
        require_current(step.receipt)
        require_current(step.gate_receipt)
    staged = scratch / "release"
    _copy(paths.simplify.onnx, staged / ONNX)
    export, record = (
        read_json(job_file("export", job.model), jobs.ExportJob),
        read_json(paths.export.record, ExportRecord),
    )
    simplify = read_json(job_file("simplify", job.model), jobs.Job)
    manifest = Manifest(
        model=job.model,
        checkpoint_sha256=sha256(Path(export.checkpoint)),
        calibration_sha256=sha256(paths.calibrate.output / SAMPLES_FILE),
        inputs_sha256="",
        settings=job.settings,
        tools=dict(sorted((export.tools | simplify.tools).items())),
        output_kinds=read_json(job_file("gate_export", job.model), jobs.GateJob).kinds,
        onnx=ReleasedGraph(
            file=ONNX,
            exporter=record.exporter,
            opset=record.opset,
            inputs=record.interface.inputs,
            outputs=record.interface.outputs,
            export_gate=_passed_verdict(paths.export),
            simplify_gate=_passed_verdict(paths.simplify),
        ),
        targets={name: _add_target(job, name, staged) for name in job.targets},
        files={},
    )
    manifest.files = {file.relative_to(staged).as_posix(): sha256(file) for file in files_under(staged)}
    write_json(staged / MANIFEST, manifest)
    if paths.release.exists():
        paths.release.rename(scratch / "previous")
    staged.rename(paths.release)
    return manifest


def _passed_verdict(step: Step) -> Verdict:
    verdict = read_json(step.verdict, Verdict)
    if not verdict.passed:
        raise GateError(f"{step.folder} has not passed its gate, so nothing is made from it.")
    return verdict


def _copy(source: Path, destination: Path) -> None:
    destination.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, destination)


def _add_target(job: jobs.ReleaseJob, name: str, staged: Path) -> ReleasedTarget:
    step = ModelPaths(job.model).target(name)
    built, gated = (
        read_json(job_file("convert", name), jobs.ConvertJob),
        read_json(job_file("gate_target", name), jobs.TargetGateJob),
    )
    backend, conversion, verdict = (
        backend_named(built.backend),
        read_json(step.record, Conversion),
        _passed_verdict(step),
    )
    for file in backend.model_files(step.output):
        _copy(file, staged / name / file.name)
    ran_on = list(dict.fromkeys(run.ran_on for run in verdict.runs))
    return ReleasedTarget(
        backend=built.backend,
        precision=built.precision,
        platform=built.platform,
        settings=job.targets[name],
        files=[f"{name}/{file}" for file in backend.files],
        route=conversion.route,
        attempts=conversion.attempts,
        repairs=conversion.repairs,
        quantization=conversion.quantization,
        inputs=conversion.interface.inputs,
        outputs=conversion.interface.outputs,
        tools=built.tools,
        ran_on=ran_on,
        shipped_bytes_ran=ran_on != ["simulator"],
        reproducible="bytes" if backend.repeats_bytes else "outputs",
        test_vectors=0,
        limits=gated.limits,
        gate=verdict,
    )
