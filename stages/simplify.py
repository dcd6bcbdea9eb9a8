"""Simplify the exported graph with onnxsim."""

from paritygate.pipeline._support.files import fresh_folder
from paritygate.pipeline.convert.simplify import simplify_model
from paritygate.pipeline.project.layout import ModelPaths, job_file
from paritygate.pipeline.project.receipts import require_passed, write_receipt
from paritygate.pipeline.project.stored import stored_export
from paritygate.pipeline.project.workspaces import stage_workspace


def run(model: str) -> None:
    paths = ModelPaths(model)
    require_passed(paths.export)
    with stage_workspace(f"simplify@{model}") as workspace:
        exported = stored_export(model)
        simplify_model(exported, fresh_folder(paths.simplify.output), workspace)
    write_receipt(paths.simplify.receipt, job_file("simplify", model), paths.export.stamp, paths.simplify.output)
