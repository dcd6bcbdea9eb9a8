"""Gate one converted target."""

from paritygate.pipeline.judge.target import judge_target
from paritygate.pipeline.project.layout import ModelPaths, job_file
from paritygate.pipeline.project.receipts import require_passed
from paritygate.pipeline.project.sources.freshness import require_as_planned
from paritygate.pipeline.project.stored import read_job, stored_graphs, stored_target
from paritygate.pipeline.project.workspaces import stage_workspace
from paritygate.schemas.jobs import TargetGateJob
from paritygate.schemas.verdict import Verdict
from paritygate.stages._gate import run_gate


def run(target: str) -> None:
    job = read_job("gate_target", target, TargetGateJob)
    paths = ModelPaths(job.model)
    step = paths.target(target)
    require_passed(paths.export, paths.simplify)
    require_as_planned(job.labels)

    def judge() -> Verdict:
        graphs, converted = stored_graphs(job.model), stored_target(target)
        return judge_target(job, graphs, converted, step.bundle, workspace, step.diagnosis, can_tune=True).verdict

    with stage_workspace(f"gate_target@{target}") as workspace:
        run_gate(step, job_file("gate_target", target), judge, [paths.export.stamp], paths.labels)
