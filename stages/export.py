"""Run the reference, then export it."""

from paritygate.pipeline.calibration.samples import Samples
from paritygate.pipeline.export.run import export_model
from paritygate.pipeline.files import fresh_folder, read_json, write_json
from paritygate.pipeline.layout import ModelPaths, job_file
from paritygate.pipeline.process.workspace import stage_workspace
from paritygate.pipeline.receipts import write_receipt
from paritygate.pipeline.sources.state import Recording
from paritygate.schemas.jobs import ExportJob


def run(model: str) -> None:
    job_path, paths = job_file("export", model), ModelPaths(model)
    job, step = read_json(job_path, ExportJob), paths.export
    fresh_folder(step.output)
    recording = Recording(job)
    with stage_workspace(f"export@{model}") as workspace:
        record, reads = export_model(job, Samples(paths.calibrate.output), workspace)
    write_json(step.record, record)
    write_receipt(step.receipt, job_path, paths.calibrate.output, step.output, sources=recording.finish(reads))
