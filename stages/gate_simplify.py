"""Gate the simplified graph."""

from functools import partial

from paritygate.pipeline.judge.graph import judge_graph
from paritygate.pipeline.project.layout import ModelPaths, job_file
from paritygate.pipeline.project.receipts import require_passed
from paritygate.pipeline.project.sources.freshness import require_as_planned
from paritygate.pipeline.project.stored import read_job, stored_graphs
from paritygate.pipeline.project.workspaces import stage_workspace
from paritygate.schemas.jobs import GateJob
from paritygate.stages._gate import run_gate


def run(model: str) -> None:
    job, paths = read_job("gate_simplify", model, GateJob), ModelPaths(model)
    require_passed(paths.export)
    require_as_planned(job.labels)
    graphs = stored_graphs(model)
    with stage_workspace(f"gate_simplify@{model}") as workspace:
        judge = partial(
            judge_graph,
            job,
            graphs.model,
            graphs.simplified,
            graphs.exported,
            workspace,
            paths.simplify.diagnosis,
        )
        run_gate(paths.simplify, job_file("gate_simplify", model), judge, [paths.export.stamp], paths.labels)
