"""Writing a release: whole or not at all, and only from what has passed."""

import shutil
from pathlib import Path
from typing import Any

from paritygate.pipeline.backends import backend_named
from paritygate.pipeline.bundle.vectors import FOLDER as VECTORS
from paritygate.pipeline.calibration.samples import SAMPLES_FILE
from paritygate.pipeline.errors import GateError
from paritygate.pipeline.files import digests, files_under, read_json, sha256, write_json, write_text
from paritygate.pipeline.layout import ModelPaths, Step, job_file, job_files
from paritygate.pipeline.receipts import require_current, require_passed
from paritygate.pipeline.release.contents import MANIFEST, SUMS, sums_text
from paritygate.pipeline.release.inputs import Inputs
from paritygate.pipeline.release.replace import replace_release
from paritygate.pipeline.report.text import as_markdown, number
from paritygate.pipeline.settings.hash_cache import FileFacts
from paritygate.pipeline.sources.freshness import require_unchanged
from paritygate.pipeline.templates import render
from paritygate.schemas import jobs
from paritygate.schemas.manifest import Manifest, ReleasedGraph, ReleasedTarget
from paritygate.schemas.records import Conversion, ExportRecord
from paritygate.schemas.verdict import Verdict

ONNX = "onnx/model.onnx"
_README = Path(__file__).with_name("templates") / "README.md.j2"


def assemble(job: jobs.ReleaseJob, scratch: Path) -> Manifest:
    paths, staged = ModelPaths(job.model), scratch / "release"
    require_current(paths.calibrate.receipt)
    for step in paths.export, paths.simplify, *map(paths.target, job.targets):
        require_passed(step)
        require_current(step.receipt)
        require_current(step.gate_receipt)
    (staged / ONNX).parent.mkdir(parents=True)
    shutil.copyfile(paths.simplify.onnx, staged / ONNX)
    planned = {path: read_json(path, jobs.JOBS[path.parent.name]) for path in job_files(job.model, job.targets)}
    export = read_json(job_file("export", job.model), jobs.ExportJob)
    simplify = planned[job_file("simplify", job.model)]
    facts = FileFacts()
    sampled, exported = (require_unchanged(one, facts) for one in planned.values() if isinstance(one, jobs.SourceJob))
    inputs = Inputs(planned, [sampled, exported])
    record = read_json(paths.export.record, ExportRecord)
    manifest = Manifest(
        model=job.model,
        checkpoint_sha256=exported.data[Path(export.checkpoint).as_posix()],
        calibration_sha256=sha256(paths.calibrate.output / SAMPLES_FILE),
        inputs_sha256=inputs.digest,
        settings=_shareable(job.settings),
        tools=dict(sorted((exported.packages | export.tools | simplify.tools).items())),
        sources=inputs.read_files,
        packages=inputs.packages,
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
    _write_readmes(manifest, staged)
    manifest.files = {file.relative_to(staged).as_posix(): one for file, one in digests(files_under(staged)).items()}
    write_json(staged / MANIFEST, manifest)
    write_text(staged / SUMS, sums_text(staged, manifest))
    replace_release(staged, paths.release)
    return manifest


def _write_readmes(manifest: Manifest, staged: Path) -> None:
    """The release's README has every warning. A target's has its own too, since its folder travels alone."""
    gates = [("onnx", manifest.onnx.export_gate), ("onnx", manifest.onnx.simplify_gate)]
    gates += [(name, target.gate) for name, target in manifest.targets.items()]
    warnings = list(dict.fromkeys((name, warning) for name, gate in gates for warning in gate.warnings))
    filters: dict[str, Any] = {"markdown": as_markdown, "number": number}
    write_text(staged / "README.md", render(_README, filters, manifest=manifest, warnings=warnings))
    for name, target in manifest.targets.items():
        if target.gate.warnings:
            listed = "".join(f"- {as_markdown(warning)}\n" for warning in target.gate.warnings)
            own = staged / name / "README.md"
            write_text(own, f"{own.read_text(encoding='utf-8')}\n## Warnings\n\n{listed}")


def _shareable(value: Any, key: str = "") -> Any:
    """Settings with no absolute path, and without the values under `env`, which may be secrets."""
    if isinstance(value, dict):
        return sorted(value) if key == "env" else {name: _shareable(item, name) for name, item in value.items()}
    if isinstance(value, list):
        return [_shareable(item, key) for item in value]
    return Path(value).name if isinstance(value, str) and key != "keep_float" and value.startswith("/") else value


def _passed_verdict(step: Step) -> Verdict:
    verdict = read_json(step.verdict, Verdict)
    if not verdict.passed:
        raise GateError(f"{step.folder} has not passed its gate, so nothing is made from it.")
    return verdict


def _add_target(job: jobs.ReleaseJob, name: str, staged: Path) -> ReleasedTarget:
    step = ModelPaths(job.model).target(name)
    built = read_json(job_file("convert", name), jobs.ConvertJob)
    gated = read_json(job_file("gate_target", name), jobs.TargetGateJob)
    backend, conversion = backend_named(built.backend), read_json(step.record, Conversion)
    verdict = _passed_verdict(step)
    shutil.copytree(step.bundle, staged / name, copy_function=shutil.copyfile)
    for file in backend.model_files(step.output):
        shutil.copyfile(file, staged / name / file.name)
    ran_on = list(dict.fromkeys(run.ran_on for run in verdict.runs))
    return ReleasedTarget(
        backend=built.backend,
        precision=built.precision,
        platform=built.platform,
        settings=_shareable(job.targets[name]),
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
        test_vectors=len(list((step.bundle / VECTORS).glob("*"))),
        limits=gated.limits,
        gate=verdict,
    )
