"""Convert for one target."""

from paritygate.pipeline.convert.run import Converter
from paritygate.pipeline.files import fresh_folder, read_json, write_json
from paritygate.pipeline.layout import ModelPaths, job_file
from paritygate.pipeline.process.workspace import stage_workspace
from paritygate.pipeline.receipts import require_passed, write_receipt
from paritygate.schemas.jobs import ConvertJob


def run(target: str) -> None:
    job_path = job_file("convert", target)
    job = read_json(job_path, ConvertJob)
    paths = ModelPaths(job.model)
    step = paths.target(target)
    require_passed(paths.export, paths.simplify)
    fresh_folder(step.output)
    with stage_workspace(f"convert@{target}") as workspace:
        write_json(step.record, Converter(job, workspace).convert())
    write_receipt(step.receipt, job_path, paths.export.stamp, paths.simplify.stamp, step.output)
