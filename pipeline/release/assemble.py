"""Writing a release's files and its manifest, from targets that have passed."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from paritygate.pipeline._support.errors import GateError
from paritygate.pipeline._support.files import digests, files_under, sha256, write_json, write_text
from paritygate.pipeline._support.templates import Templates
from paritygate.pipeline._support.text import as_markdown
from paritygate.pipeline.bundle.vectors import VECTORS
from paritygate.pipeline.data.samples import SAMPLES_FILE
from paritygate.pipeline.devices.simulator import Simulator
from paritygate.pipeline.release.contents import MANIFEST, SUMS, sums_text
from paritygate.pipeline.release.inputs import Inputs
from paritygate.pipeline.workflows.judge.target import Judged
from paritygate.pipeline.workflows.results import Graphs
from paritygate.schemas.manifest import Manifest, ReleasedGraph, ReleasedTarget
from paritygate.schemas.params import Output
from paritygate.schemas.verdict import Verdict

ONNX = "onnx/model.onnx"
_TEMPLATES = Templates(Path(__file__).with_name("templates"))


def write_release(
    inputs: Inputs,
    graphs: Graphs,
    export_gate: Verdict,
    simplify_gate: Verdict,
    targets: Sequence[Judged],
    folder: Path,
) -> Manifest:
    """Writes a whole release into the new `folder`, and returns its manifest. Every verdict must have passed."""
    jobs, record = inputs.jobs, graphs.model.record
    for verdict in export_gate, simplify_gate, *(target.verdict for target in targets):
        if not verdict.passed:
            raise GateError(f"{verdict.subject} has not passed its gate, so nothing is made from it.")
    kinds, labels = jobs.gate_export.kinds, graphs.exported.labels
    (folder / ONNX).parent.mkdir(parents=True)
    shutil.copyfile(graphs.simplified.onnx, folder / ONNX)
    manifest = Manifest(
        model=jobs.release.model,
        checkpoint_sha256=inputs.exported.data[Path(jobs.export.checkpoint).as_posix()],
        calibration_sha256=sha256(graphs.model.samples.folder / SAMPLES_FILE),
        inputs_sha256=inputs.digest,
        settings=_shareable(jobs.release.settings),
        tools=dict(sorted((inputs.exported.packages | jobs.export.tools | jobs.simplify.tools).items())),
        sources=inputs.read_files,
        packages=inputs.packages,
        output_kinds={name: Output(**_shareable(one.model_dump(exclude={"names"}))) for name, one in kinds.items()},
        class_names=labels.class_names,
        labels_sha256=sha256(graphs.exported.labels_file) if any(one.labels for one in kinds.values()) else None,
        onnx=ReleasedGraph(
            file=ONNX,
            exporter=record.exporter,
            opset=record.opset,
            inputs=record.interface.inputs,
            outputs=record.interface.outputs,
            export_gate=_lasting(export_gate),
            simplify_gate=_lasting(simplify_gate),
        ),
        targets={one.job.target: _add_target(one, jobs.release.targets[one.job.target], folder) for one in targets},
        files={},
    )
    _write_readmes(manifest, folder)
    manifest.files = {file.relative_to(folder).as_posix(): one for file, one in digests(files_under(folder)).items()}
    write_json(folder / MANIFEST, manifest)
    write_text(folder / SUMS, sums_text(folder, manifest))
    return manifest


def _write_readmes(manifest: Manifest, staged: Path) -> None:
    """The release's README has every warning. A target's has its own too, since its folder travels alone."""
    gates = [("onnx", manifest.onnx.export_gate), ("onnx", manifest.onnx.simplify_gate)]
    gates += [(name, target.gate) for name, target in manifest.targets.items()]
    warnings = list(dict.fromkeys((name, warning) for name, gate in gates for warning in gate.warnings))
    write_text(staged / "README.md", _TEMPLATES.render("README.md.j2", manifest=manifest, warnings=warnings))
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
        return value if key == "names" else [_shareable(item, key) for item in value]
    return Path(value).name if isinstance(value, str) and key != "keep_float" and value.startswith("/") else value


def _add_target(target: Judged, settings: dict[str, Any], folder: Path) -> ReleasedTarget:
    name, verdict, converted = target.job.target, target.verdict, target.converted
    built, backend, conversion = converted.job, converted.backend, converted.record
    shutil.copytree(target.bundle, folder / name, copy_function=shutil.copyfile)
    for file in converted.files:
        shutil.copyfile(file, folder / name / file.name)
    ran_on = list(dict.fromkeys(run.ran_on for run in verdict.runs))
    return ReleasedTarget(
        backend=built.backend,
        precision=built.precision,
        platform=built.platform,
        settings=_shareable(settings),
        files=[f"{name}/{file}" for file in backend.files],
        route=conversion.route,
        attempts=conversion.attempts,
        repairs=conversion.repairs,
        left_out=conversion.left_out,
        conditions=conversion.conditions,
        kept_in_fp32=conversion.kept_in_fp32,
        runtime=converted.runtime,
        quantization=conversion.quantization,
        inputs=conversion.interface.inputs,
        outputs=conversion.interface.outputs,
        tools=built.tools,
        ran_on=ran_on,
        shipped_bytes_ran=ran_on != [Simulator.kind],
        reproducible=backend.reproducible,
        test_vectors=len(list((target.bundle / VECTORS).glob("*"))),
        limits=target.job.limits,
        arm_limits=target.job.arm_limits,
        gate=_lasting(verdict),
    )


def _lasting(verdict: Verdict) -> Verdict:
    """Without timings, which differ from run to run, and without the examples, which show the user's samples."""
    kept = verdict.model_copy(deep=True)
    for run in kept.runs:
        run.measured = None
        for metric in run.metrics:
            metric.examples = []
    return kept
