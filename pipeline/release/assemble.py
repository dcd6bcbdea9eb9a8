"""Writing a release's files and its manifest, from targets that have passed."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from paritygate.pipeline._support.errors import GateError
from paritygate.pipeline._support.files import digests, files_under, sha256, write_json, write_text
from paritygate.pipeline._support.templates import Templates
from paritygate.pipeline._support.text import as_markdown
from paritygate.pipeline.bundle.class_names import public_class_names
from paritygate.pipeline.bundle.vectors import VECTORS
from paritygate.pipeline.data.samples import SAMPLES_FILE
from paritygate.pipeline.judge.target import Judged
from paritygate.pipeline.model.exported import Graphs
from paritygate.pipeline.places.simulator import Simulator
from paritygate.pipeline.release.contents import MANIFEST, SUMS, sums_text
from paritygate.pipeline.release.inputs import Inputs
from paritygate.pipeline.release.public import Publisher, public_model_settings, public_output_settings, without_places
from paritygate.schemas.manifest import Attempt, Manifest, ReleasedGraph, ReleasedTarget
from paritygate.schemas.params import Output
from paritygate.schemas.ports import Interface
from paritygate.schemas.verdict import Verdict

ONNX = "onnx"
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
    for verdict in export_gate, simplify_gate, *(target.verdict for target in targets):
        if not verdict.passed:
            raise GateError(f"{verdict.subject} has not passed its gate, so nothing is made from it.")
    (folder / ONNX).mkdir(parents=True)
    for target in targets:
        shutil.copytree(target.bundle, folder / target.job.target, copy_function=shutil.copyfile)
    gates, placed = (export_gate, simplify_gate), {one.job.target: one for one in targets}
    manifest = _manifest(
        inputs, graphs, gates, placed, ONNX if graphs.model.job.parts else f"{ONNX}/model.onnx", folder
    )
    _write_readmes(manifest, folder)
    manifest.files = {file.relative_to(folder).as_posix(): one for file, one in digests(files_under(folder)).items()}
    write_json(folder / MANIFEST, manifest)
    write_text(folder / SUMS, sums_text(folder, manifest))
    return manifest


def _manifest(
    inputs: Inputs, graphs: Graphs, gates: Sequence[Verdict], targets: Mapping[str, Judged], graph: str, folder: Path
) -> Manifest:
    """Copies the models of one network, or of each part. `graph` and the keys of `targets` are places in `folder`."""
    jobs, record, labels = inputs.jobs, graphs.model.record, graphs.exported.labels
    kinds, parts = jobs.gate_export.kinds, dict[str, Manifest]()
    public = Publisher([graphs.model.given.index], labels)
    for name in jobs.export.parts:
        own = {f"{place}/{name}": one.part(name) for place, one in targets.items()}
        of_part = replace(inputs, jobs=jobs.part(name)), graphs.part(name), [gate.parts[name] for gate in gates]
        parts[name] = _manifest(*of_part, own, f"{ONNX}/{name}.onnx", folder)
    if not parts:
        shutil.copyfile(graphs.simplified.onnx, folder / graph)
    return Manifest(
        model=jobs.release.model,
        checkpoint_sha256=inputs.checkpoint_digest,
        calibration_sha256=sha256(graphs.model.whole.folder / SAMPLES_FILE),
        inputs_sha256=inputs.digest,
        settings=public_model_settings(jobs.release.settings),
        tools=dict(sorted((inputs.exported.packages | jobs.export.tools | jobs.simplify.tools).items())),
        sources=inputs.read_files,
        packages=inputs.packages,
        output_kinds={name: Output(**public_output_settings(one.model_dump())) for name, one in kinds.items()},
        class_names=public_class_names(labels.class_names, kinds, jobs.release.settings.get("test_vectors", "made_up")),
        labels_sha256=sha256(graphs.exported.labels_file) if any(one.labels for one in kinds.values()) else None,
        onnx=ReleasedGraph(
            file=graph,
            exporter=record.exporter,
            opset=record.opset,
            inputs=record.interface.inputs,
            outputs=record.interface.outputs,
            export_gate=public.verdict(gates[0]),
            simplify_gate=public.verdict(gates[1]),
        ),
        targets={
            one.job.target: _target_in_parts(one, settings, record.interface, parts, public)
            if parts
            else _add_target(one, settings, place, folder, public)
            for place, one in targets.items()
            for settings in [without_places(jobs.release.targets[one.job.target])]
        },
        parts=parts,
        files={},
    )


def _write_readmes(manifest: Manifest, staged: Path) -> None:
    """The release's README has every warning. A target's has its own too, since its folder travels alone."""
    models = [*manifest.parts.values(), manifest]
    gates = [("onnx", gate) for one in models for gate in (one.onnx.export_gate, one.onnx.simplify_gate)]
    gates += [(name, target.gate) for one in models for name, target in one.targets.items()]
    warnings = list(dict.fromkeys((name, warning) for name, gate in gates for warning in gate.warnings))
    write_text(staged / "README.md", _TEMPLATES.render("README.md.j2", manifest=manifest, warnings=warnings))
    folders = [
        (Path(target.files[0]).parent, target) for one in manifest.parts.values() for target in one.targets.values()
    ]
    for place, target in [*folders, *((Path(name), target) for name, target in manifest.targets.items())]:
        if target.gate.warnings:
            listed = "".join(f"- {as_markdown(warning)}\n" for warning in target.gate.warnings)
            own = staged / place / "README.md"
            write_text(own, f"{own.read_text(encoding='utf-8')}\n## Warnings\n\n{listed}")


def _add_target(target: Judged, settings: dict[str, Any], name: str, folder: Path, public: Publisher) -> ReleasedTarget:
    verdict, converted = target.verdict, target.converted
    built, backend, conversion = converted.job, converted.backend, converted.record
    for file in converted.files:
        shutil.copyfile(file, folder / name / file.name)
    ran_on = list(dict.fromkeys(run.ran_on for run in verdict.runs))
    return ReleasedTarget(
        backend=built.backend,
        precision=built.precision,
        platform=built.platform,
        settings=settings,
        files=[f"{name}/{file}" for file in backend.files],
        route=conversion.route,
        attempts=[Attempt(route=one.route, outcome=public.sentence(one.outcome)) for one in conversion.attempts],
        repairs=conversion.repairs,
        left_out={name: public.sentence(reason) for name, reason in conversion.left_out.items()},
        conditions=conversion.conditions,
        kept_in_fp32=conversion.kept_in_fp32,
        runtime=converted.runtime,
        quantization=conversion.quantization,
        cost=verdict.cost,
        inputs=conversion.interface.inputs,
        outputs=conversion.interface.outputs,
        tools=built.tools,
        ran_on=ran_on,
        shipped_bytes_ran=ran_on != [Simulator.kind],
        reproducible=backend.reproducible,
        test_vectors=len(list((target.bundle / VECTORS).glob("*"))),
        limits=target.job.limits,
        arm_limits=target.job.arm_limits,
        gate=public.verdict(verdict),
    )


def _target_in_parts(
    target: Judged, settings: dict[str, Any], interface: Interface, parts: Mapping[str, Manifest], public: Publisher
) -> ReleasedTarget:
    """How each part was built stands in that part's own manifest."""
    built, own = target.converted.job, [part.targets[target.job.parts[name].target] for name, part in parts.items()]
    return ReleasedTarget(
        **built.model_dump(include={"backend", "precision", "platform", "tools"}),
        **own[0].model_dump(include={"shipped_bytes_ran", "reproducible"}),
        settings=settings,
        files=[file for one in own for file in one.files],
        route="parts",
        attempts=[],
        repairs=[],
        conditions=[f"{name}: {said}" for name, one in zip(parts, own, strict=True) for said in one.conditions],
        quantization=None,
        cost=target.verdict.cost,
        inputs=interface.inputs,
        outputs=interface.outputs,
        ran_on=list(dict.fromkeys(run.ran_on for run in target.verdict.runs)),
        test_vectors=sum(one.test_vectors for one in own),
        limits=target.job.limits,
        arm_limits=target.job.arm_limits,
        gate=public.verdict(target.verdict),
    )
