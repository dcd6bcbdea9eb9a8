"""Decode the samples once."""

from paritygate.pipeline._support.files import fresh_folder
from paritygate.pipeline._support.progress import say
from paritygate.pipeline.data.build import build_samples
from paritygate.pipeline.data.samples import counted_in_words
from paritygate.pipeline.project.layout import ModelPaths, job_file
from paritygate.pipeline.project.receipts import write_receipt
from paritygate.pipeline.project.sources.state import SourceWatch
from paritygate.pipeline.project.stored import read_job
from paritygate.pipeline.project.workspaces import stage_workspace
from paritygate.schemas.jobs import CalibrateJob


def run(model: str) -> None:
    job, step = read_job("calibrate", model, CalibrateJob), ModelPaths(model).calibrate
    watch = SourceWatch(job)
    with stage_workspace(f"calibrate@{model}") as workspace:
        samples, reads = build_samples(job, fresh_folder(step.output), workspace)
    write_receipt(step.receipt, job_file("calibrate", model), step.output, sources=watch.finish(reads))
    say(f"  {counted_in_words(samples.index)}")
