"""Convert for one target."""

from paritygate.pipeline._support.files import fresh_folder
from paritygate.pipeline.convert.target import convert_target
from paritygate.pipeline.project.layout import ModelPaths, job_file
from paritygate.pipeline.project.receipts import require_passed, write_receipt
from paritygate.pipeline.project.stored import stored_graphs, stored_target
from paritygate.pipeline.project.workspaces import stage_workspace


def run(target: str) -> None:
    planned = stored_target(target)
    job, paths = planned.job, ModelPaths(planned.job.model)
    require_passed(paths.export, paths.simplify)
    with stage_workspace(f"convert@{target}") as workspace:
        convert_target(job, stored_graphs(job.model), fresh_folder(planned.folder), planned.large_outputs, workspace)
    covered = job_file("convert", target), paths.export.stamp, paths.simplify.stamp, planned.folder
    write_receipt(paths.target(target).receipt, *covered)
