"""Gate one converted target."""

from paritygate.pipeline.files import read_json
from paritygate.pipeline.gating.target_gate import TargetGate
from paritygate.pipeline.layout import ModelPaths, job_file
from paritygate.pipeline.process.workspace import stage_workspace
from paritygate.pipeline.receipts import require_passed
from paritygate.schemas.jobs import ConvertJob, TargetGateJob
from paritygate.stages._gate import run_gate


def run(target: str) -> None:
    job_path = job_file("gate_target", target)
    job, built = read_json(job_path, TargetGateJob), read_json(job_file("convert", target), ConvertJob)
    paths = ModelPaths(job.model)
    require_passed(paths.export, paths.simplify)
    with stage_workspace(f"gate_target@{target}") as workspace:
        run_gate(
            paths.target(target), job_path, lambda: TargetGate(job, built, workspace).judge(), [paths.export.stamp]
        )
