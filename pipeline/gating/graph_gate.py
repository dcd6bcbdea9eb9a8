"""The gates on the exported and on the simplified ONNX graph."""

from functools import partial

from paritygate.pipeline.backends.onnx import open_onnx
from paritygate.pipeline.exported import Exported
from paritygate.pipeline.files import write_json
from paritygate.pipeline.gating.trial import Trial
from paritygate.pipeline.layout import Step
from paritygate.pipeline.process.workspace import Workspace
from paritygate.schemas.jobs import GateJob
from paritygate.schemas.records import Ranges
from paritygate.schemas.verdict import Cause, Verdict


def gate_graph(job: GateJob, step: Step, workspace: Workspace) -> Verdict:
    model = Exported(job.model)
    references, export = model.samples.references(model.reference, job.kinds), model.paths.export
    trial = Trial(f"{job.model} {step.folder.name}", "fp32", model, references, workspace)
    if model.record.unrepeatable:
        return Verdict(passed=False, subject=trial.subject, precision="fp32", causes=[_train_mode(model)])
    if refusal := trial.refusal():
        return refusal
    # The exported graph is not shipped, so its one pass can carry the range scan, which then costs next to nothing.
    is_export = step == export
    open_graph = partial(open_onnx, step.onnx, model.record.interface, workspace, optimize=True, scan_ranges=is_export)
    with trial.run("model", open_graph, model.samples.gated(), job.limits, step.results) as session:
        if is_export:
            write_json(model.paths.ranges, Ranges(**session.child.call("beyond_fp16")))
    verdict = trial.verdict(job.stated, None if is_export else export.results)
    trial.explain(
        verdict,
        None if is_export else export.onnx,
        candidate_graph=step.onnx,
        may_be_traced=is_export,
        keep=step.diagnosis,
    )
    return verdict


def _train_mode(model: Exported) -> Cause:
    return Cause(
        kind="train_mode",
        message=f"The reference does not repeat: {model.record.unrepeatable}. Dropout or BatchNorm is in train mode.",
        fix="Call model.eval() before tracing or saving it, and pass training=self.training to F.dropout.",
    )
