"""Run the reference, then export it."""

from paritygate.pipeline._support.files import fresh_folder
from paritygate.pipeline.convert.export import export_model
from paritygate.pipeline.project.layout import ModelPaths, job_file
from paritygate.pipeline.project.receipts import write_receipt
from paritygate.pipeline.project.sources.state import SourceWatch
from paritygate.pipeline.project.stored import planned_backends, read_job, stored_samples
from paritygate.pipeline.project.workspaces import stage_workspace
from paritygate.schemas.jobs import ExportJob


def run(model: str) -> None:
    job, paths = read_job("export", model, ExportJob), ModelPaths(model)
    folder, watch = fresh_folder(paths.export.output), SourceWatch(job)
    with stage_workspace(f"export@{model}") as workspace:
        reads = export_model(job, stored_samples(model), folder, workspace, planned_backends(model))[1]
    covered = job_file("export", model), paths.calibrate.output, folder
    write_receipt(paths.export.receipt, *covered, sources=watch.finish(reads))
