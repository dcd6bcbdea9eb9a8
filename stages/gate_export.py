"""Gate the exported graph."""

import shutil

from paritygate.pipeline.judge.graph import judge_graph
from paritygate.pipeline.judge.labels import store_labels
from paritygate.pipeline.project.layout import ModelPaths, job_file
from paritygate.pipeline.project.receipts import write_receipt
from paritygate.pipeline.project.sources.state import SourceWatch
from paritygate.pipeline.project.stored import read_job, stored_graphs
from paritygate.pipeline.project.workspaces import stage_workspace
from paritygate.schemas.jobs import GateJob
from paritygate.schemas.verdict import Verdict
from paritygate.stages._gate import run_gate


def run(model: str) -> None:
    job, paths = read_job("gate_export", model, GateJob), ModelPaths(model)

    def judge() -> Verdict:
        graphs = stored_graphs(model)
        if job.labels:
            watch = SourceWatch(job.labels)
            reads = store_labels(job, graphs.model, graphs.exported, workspace)
            write_receipt(paths.labels.receipt, graphs.exported.labels_file, sources=watch.finish(reads))
        verdict = judge_graph(job, graphs.model, graphs.exported, None, workspace, paths.export.diagnosis)
        if graphs.exported.ranges.exists():
            shutil.copyfile(graphs.exported.ranges, paths.ranges)  # where dvc.yaml and the stamp have it
        return verdict

    with stage_workspace(f"gate_export@{model}") as workspace:
        run_gate(
            paths.export, job_file("gate_export", model), judge, [paths.calibrate.output, paths.ranges], paths.labels
        )
