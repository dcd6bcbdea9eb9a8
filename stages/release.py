"""Release a model whose gates have all passed."""

from paritygate.pipeline.project.layout import REPORT, ModelPaths
from paritygate.pipeline.project.releasing import release_model
from paritygate.pipeline.project.reports import refresh_reports
from paritygate.pipeline.project.workspaces import stage_workspace
from paritygate.pipeline.report.table import describe_release


def run(model: str) -> None:
    with stage_workspace(f"release@{model}") as workspace:
        manifest = release_model(model, workspace.scratch)
    print(describe_release(manifest, ModelPaths(model).release))
    refresh_reports("release", model)
    print(f"  Report: {REPORT}")
