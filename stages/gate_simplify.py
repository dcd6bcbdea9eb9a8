"""Gate the simplified graph."""

from paritygate.pipeline.files import read_json
from paritygate.pipeline.gating.graph_gate import gate_graph
from paritygate.pipeline.layout import ModelPaths, job_file
from paritygate.pipeline.process.workspace import stage_workspace
from paritygate.pipeline.receipts import require_passed
from paritygate.schemas.jobs import GateJob
from paritygate.stages._gate import run_gate


def run(model: str) -> None:
    job_path, paths = job_file("gate_simplify", model), ModelPaths(model)
    job = read_json(job_path, GateJob)
    require_passed(paths.export)
    with stage_workspace(f"gate_simplify@{model}") as workspace:
        run_gate(paths.simplify, job_path, lambda: gate_graph(job, paths.simplify, workspace), [paths.export.stamp])
