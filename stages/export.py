"""Run the reference, then export it."""

from paritygate.pipeline._support.files import fresh_folder
from paritygate.pipeline.judge.steps import steps_for
from paritygate.pipeline.project.layout import ModelPaths, job_file
from paritygate.pipeline.project.receipts import write_receipt
from paritygate.pipeline.project.sources.state import Recording
from paritygate.pipeline.project.stored import planned_backends, read_job, stored_samples
from paritygate.pipeline.project.workspaces import stage_workspace
from paritygate.schemas.jobs import ExportJob


def run(model: str) -> None:
    job, paths = read_job("export", model, ExportJob), ModelPaths(model)
    folder, recording = fresh_folder(paths.export.output), Recording(job)
    with stage_workspace(f"export@{model}") as workspace:
        reads = steps_for(job).export(job, stored_samples(model), folder, workspace, planned_backends(model))[1]
    covered = job_file("export", model), paths.calibrate.output, folder
    write_receipt(paths.export.receipt, *covered, sources=recording.finish(reads))
