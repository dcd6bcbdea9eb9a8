"""Each step for every part, and after each gate the whole."""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path

from paritygate.pipeline._support.errors import UserError, some
from paritygate.pipeline._support.files import fresh_folder, write_json
from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline._support.progress import say
from paritygate.pipeline._support.user_code.watching import Reads
from paritygate.pipeline.backends import backend_named
from paritygate.pipeline.backends.onnx.sessions import open_onnx
from paritygate.pipeline.convert.built import Built
from paritygate.pipeline.convert.converted import Converted
from paritygate.pipeline.convert.export import export_model
from paritygate.pipeline.convert.simplify import simplify_model
from paritygate.pipeline.convert.target import convert_target
from paritygate.pipeline.data.ports import is_dynamic
from paritygate.pipeline.data.samples import Samples
from paritygate.pipeline.evaluate.scoring.scorers import make_scorer
from paritygate.pipeline.gate.reference import first_refusal
from paritygate.pipeline.gate.unused_limits import unused_limits
from paritygate.pipeline.judge.bundling.parts import write_and_try_whole
from paritygate.pipeline.judge.graph import judge_graph
from paritygate.pipeline.judge.metric_causes import too_few_warnings
from paritygate.pipeline.judge.target import Judged, judge_target
from paritygate.pipeline.judge.whole.base import Findings
from paritygate.pipeline.judge.whole.graphs import judge_graphs
from paritygate.pipeline.judge.whole.joined import JoinedParts
from paritygate.pipeline.judge.whole.targets import judge_built
from paritygate.pipeline.model.exported import ONNX, RECORD, Exported, Graph, Graphs
from paritygate.pipeline.model.parts.recording import record_whole
from paritygate.pipeline.model.reference import open_reference
from paritygate.schemas.jobs import ConvertJob, ExportJob, GateJob, TargetGateJob
from paritygate.schemas.records import Labels, Ranges
from paritygate.schemas.verdict import Cause, Verdict


def export_parts(
    job: ExportJob, samples: Samples, folder: Path, workspace: Workspace, backends: Iterable[str] = ()
) -> tuple[Exported, Reads | None]:
    model = Exported(job, samples, folder)
    record, reads = record_whole(model, workspace)
    for name in _announced(job.parts):
        part = model.part(name)
        own = export_model(part.job, part.whole, part.folder, workspace.inside(name), backends)[1]
        reads = reads.joined(own) if own else reads
    write_json(folder / RECORD, record)
    return model, reads


def simplify_parts(model: Exported, folder: Path, workspace: Workspace) -> None:
    for name in _announced(model.job.parts):
        simplify_model(model.part(name), fresh_folder(Graph(folder, folder).part(name).folder), workspace.inside(name))


def judge_part_graphs(
    job: GateJob, model: Exported, graph: Graph, before: Graph | None, workspace: Workspace, keep: Path | None = None
) -> Verdict:
    subject, parts = f"{job.model} {'simplify' if before else 'export'}", dict[str, Verdict]()
    write_json(graph.ranges, Ranges(constants={}, activations={}))  # every project's dvc.yaml expects the file
    for name, own in job.parts.items():
        fresh_folder(graph.part(name).gate)
        earlier, kept = before and before.part(name), keep and keep / name
        parts[name] = judge_graph(own, model.part(name), graph.part(name), earlier, workspace.inside(name), kept)
    if failed := _of_failed_parts(subject, "fp32", parts):
        return failed
    if model.record.unrepeatable:
        return Verdict(passed=False, subject=subject, precision="fp32", parts=parts, causes=[_random_join(model)])
    if reason := first_refusal(model.references(job.kinds)):
        return Verdict(passed=False, subject=subject, precision="fp32", parts=parts, refused=reason)
    labels = (before or graph).labels
    whole = _whole(job, model, labels, bool(before), workspace)
    findings = judge_graphs(whole, {name: (model.part(name), graph.part(name)) for name in job.parts})
    return _verdict(findings, subject, "fp32", whole, labels, parts)


def require_convertible(job: ConvertJob, model: Exported) -> None:
    """Raises UserError if the runtime needs fixed shapes, and `join` gives a part several."""
    for name in job.parts if not backend_named(job.backend).has_dynamic_shapes else ():
        ports = model.part(name).whole.index.inputs
        if varying := [f"{port.name} {port.shape}" for port in ports if is_dynamic(port)]:
            raise UserError(
                f'targets.{job.target}: {job.backend} needs fixed shapes, but `join` gives the part "{name}" '
                f"several for {some(varying)}. Pad to one shape in `join`, and mask what was padded."
            )


def convert_parts(job: ConvertJob, graphs: Graphs, folder: Path, handover: Path, workspace: Workspace) -> Converted:
    require_convertible(job, graphs.model)
    result = Converted(job, folder, handover)
    for name in _announced(job.parts):
        own = result.part(name)
        convert_target(own.job, graphs.part(name), fresh_folder(own.folder), own.handover, workspace.inside(name))
    return result


def judge_parts(
    job: TargetGateJob,
    graphs: Graphs,
    converted: Converted,
    bundle: Path,
    workspace: Workspace,
    keep: Path | None = None,
    can_tune: bool = False,
) -> Judged:
    parts, networks, precision = dict[str, Verdict](), dict[str, Built](), converted.job.precision
    for name in _announced(job.parts):
        built = networks[name] = Built(graphs.part(name), converted.part(name), {}, workspace.inside(name))
        own = job.parts[name], built.graphs, built.converted, bundle / name, built.workspace, keep and keep / name
        parts[name] = judge_target(*own).verdict
    if failed := _of_failed_parts(job.target, precision, parts):
        return Judged(job, converted, failed, bundle)
    labels = graphs.exported.labels
    whole = _whole(job, graphs.model, labels, True, workspace)
    findings = judge_built(whole, networks, job)
    if not findings.causes:
        findings.causes += write_and_try_whole(graphs.model, converted, findings.outcomes[0], bundle, workspace)
    return Judged(job, converted, _verdict(findings, job.target, precision, whole, labels, parts), bundle)


def _announced(parts: Iterable[str]) -> Iterator[str]:
    for name in parts:
        say(f"  Part {name}")
        yield name


def _whole(job: GateJob, model: Exported, labels: Labels, is_exported: bool, workspace: Workspace) -> JoinedParts:
    """Once the exported graphs have passed, they stand in for PyTorch."""
    references, parts = model.references(job.kinds), {name: model.part(name) for name in job.parts}
    sound = {
        name: partial(open_onnx, part.folder / ONNX, part.record.interface, workspace, optimize=True)
        if is_exported
        else partial(open_reference, part, workspace)
        for name, part in parts.items()
    }
    scorer = make_scorer(references, model.whole.index, labels, job.labels, workspace)
    return JoinedParts(model, job, references, scorer, sound, workspace)


def _verdict(
    findings: Findings, subject: str, precision: str, whole: JoinedParts, labels: Labels, parts: dict[str, Verdict]
) -> Verdict:
    verdict, names = findings.verdict(subject, precision), [port.name for port in whole.model.record.interface.outputs]
    verdict.warnings += [
        *unused_limits(verdict, whole.job.stated, names),
        *labels.warnings,
        *too_few_warnings(verdict.runs[0]),
    ]
    verdict.parts = parts
    verdict.passed &= not verdict.causes
    return verdict


def _of_failed_parts(subject: str, precision: str, parts: Mapping[str, Verdict]) -> Verdict | None:
    """The whole's verdict if a part has failed, with that part's causes."""
    if all(one.passed for one in parts.values()):
        return None
    causes = [
        cause.model_copy(update={"message": f'Part "{name}": {cause.message}'})
        for name, one in parts.items()
        for cause in one.causes
    ]
    refused = next((f'Part "{name}": {one.refused}' for name, one in parts.items() if one.refused), None)
    return Verdict(
        passed=False, subject=subject, precision=precision, causes=causes, refused=refused, parts=dict(parts)
    )


def _random_join(model: Exported) -> Cause:
    return Cause(
        kind="random",
        message=f"The parts repeat, but `join` does not: {model.record.unrepeatable}.",
        fix="Draw its noise from numpy's or Python's global generator, which is seeded for each sample, or seed your "
        "own inside the function. Keep no state from one sample to the next.",
    )
