"""Gate the exported graph."""

from paritygate.pipeline.files import read_json
from paritygate.pipeline.gating.graph_gate import gate_graph
from paritygate.pipeline.layout import ModelPaths, job_file
from paritygate.pipeline.process.workspace import stage_workspace
from paritygate.schemas.jobs import GateJob
from paritygate.stages._gate import run_gate


def run(model: str) -> None:
    job_path, paths = job_file("gate_export", model), ModelPaths(model)
    job = read_json(job_path, GateJob)

    with stage_workspace(f"gate_export@{model}") as workspace:
        run_gate(
            paths.export,
            job_path,
            lambda: gate_graph(job, paths.export, workspace),
            [paths.calibrate.output, paths.ranges],
        )
