"""Release a model whose gates have all passed."""

from paritygate.pipeline.project.layout import REPORT, ModelPaths
from paritygate.pipeline.project.releasing import release_model
from paritygate.pipeline.project.reports import refresh_reports
from paritygate.pipeline.project.workspaces import stage_workspace
from paritygate.pipeline.report.difference import describe_difference
from paritygate.pipeline.report.table import describe_release


def run(model: str) -> None:
    with stage_workspace(f"release@{model}") as workspace:
        manifest, difference = release_model(model, workspace)
    print(describe_release(manifest, ModelPaths(model).release))
    if difference:  # only `paritygate diff` blocks on it, and has the flags that its fixes name
        print("Against the release that it replaces:")
        print(describe_difference(difference.model_copy(update={"causes": []})))
    refresh_reports("release", model)
    print(f"  Report: {REPORT}")
