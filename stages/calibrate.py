"""Decode the samples once."""

from paritygate.pipeline.calibration.build import build_samples
from paritygate.pipeline.files import fresh_folder, read_json
from paritygate.pipeline.layout import ModelPaths, job_file
from paritygate.pipeline.process.workspace import stage_workspace
from paritygate.pipeline.progress import say
from paritygate.pipeline.receipts import write_receipt
from paritygate.pipeline.sources.state import Recording
from paritygate.schemas.jobs import CalibrateJob


def run(model: str) -> None:
    job_path, step = job_file("calibrate", model), ModelPaths(model).calibrate
    job = read_json(job_path, CalibrateJob)
    recording = Recording(job)
    with stage_workspace(f"calibrate@{model}") as workspace:
        index, reads = build_samples(job, fresh_folder(step.output), workspace)
    write_receipt(step.receipt, job_path, step.output, sources=recording.finish(reads))
    say(f"  {len(index.entries)} samples")
