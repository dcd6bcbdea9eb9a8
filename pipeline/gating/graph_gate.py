"""The gates on the exported and on the simplified ONNX graph."""

from paritygate.pipeline.backends.onnx import open_onnx
from paritygate.pipeline.backends.session import Session
from paritygate.pipeline.exported import Exported
from paritygate.pipeline.gating.trial import Trial
from paritygate.pipeline.layout import Step
from paritygate.pipeline.process.workspace import Workspace
from paritygate.schemas.jobs import GateJob
from paritygate.schemas.verdict import Cause, Verdict


def gate_graph(job: GateJob, step: Step, workspace: Workspace) -> Verdict:
    model = Exported(job.model)
    references = model.samples.references(model.reference, job.kinds)
    trial = Trial(f"{job.model} {step.folder.name}", "fp32", model, references)
    if model.record.unrepeatable:
        return Verdict(passed=False, subject=trial.subject, precision="fp32", causes=[_train_mode(model)])
    if refusal := trial.refusal():
        return refusal

    def open_graph() -> Session:
        return open_onnx(step.onnx, model.record.interface, workspace, optimize=True)

    trial.run("model", open_graph, model.samples.gated(), job.limits, step.results)
    return trial.verdict(None if step == model.paths.export else model.paths.export.results)


def _train_mode(model: Exported) -> Cause:
    return Cause(
        kind="train_mode",
        message=f"The reference does not repeat: {model.record.unrepeatable}. Dropout or BatchNorm is in train mode.",
        fix="Call model.eval() before tracing or saving it, and pass training=self.training to F.dropout.",
    )
