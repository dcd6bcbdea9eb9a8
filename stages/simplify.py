"""Simplify the exported graph with onnxsim."""

from paritygate.pipeline.files import fresh_folder, write_json
from paritygate.pipeline.layout import ModelPaths, job_file
from paritygate.pipeline.process.child import Child
from paritygate.pipeline.process.workspace import stage_workspace
from paritygate.pipeline.progress import say, working
from paritygate.pipeline.receipts import require_passed, write_receipt


def run(model: str) -> None:
    paths = ModelPaths(model)
    with (
        stage_workspace(f"simplify@{model}") as workspace,
        Child("onnxsim", "paritygate.pipeline.export.simplify_worker", workspace) as child,
    ):
        require_passed(paths.export)
        fresh_folder(paths.simplify.output)
        with working("Simplifying"):
            before, after, outlines = child.call(
                "simplify", paths.export.onnx.absolute(), paths.simplify.onnx.absolute()
            )
    write_json(paths.simplify.record, outlines)
    write_receipt(paths.simplify.receipt, job_file("simplify", model), paths.export.stamp, paths.simplify.output)
    say(f"  {before} nodes became {after}")
