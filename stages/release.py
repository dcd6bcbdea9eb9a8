"""Release a model whose gates have all passed."""

from paritygate.pipeline.files import read_json
from paritygate.pipeline.layout import REPORT, ModelPaths, job_file
from paritygate.pipeline.process.workspace import stage_workspace
from paritygate.pipeline.release.assemble import assemble
from paritygate.pipeline.report.table import print_release
from paritygate.pipeline.report.write import refresh_reports
from paritygate.schemas.jobs import ReleaseJob


def run(model: str) -> None:
    job = read_json(job_file("release", model), ReleaseJob)
    with stage_workspace(f"release@{model}") as workspace:
        manifest = assemble(job, workspace.scratch)
    print_release(manifest, ModelPaths(model).release)
    refresh_reports("release", model)
    print(f"  Report: {REPORT}")
