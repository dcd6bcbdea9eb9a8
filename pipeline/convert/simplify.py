"""Simplifying the exported graph with onnxsim."""

from pathlib import Path

from paritygate.pipeline._support.files import write_json
from paritygate.pipeline._support.process.child import Child
from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline._support.progress import say, working
from paritygate.pipeline.model.exported import ONNX, RECORD, Exported

SIMPLIFY_WORKER = "paritygate.pipeline.passes.simplify_worker"


def simplify_model(model: Exported, folder: Path, workspace: Workspace) -> None:
    """Writes the simplified graph into `folder`, with an outline of both graphs."""
    source, destination = (model.folder / ONNX).absolute(), (folder / ONNX).absolute()
    with working("Simplifying"), Child("onnxsim", SIMPLIFY_WORKER, workspace) as child:
        before, after, outlines = child.call("simplify", source, destination, model.record.interface)
    write_json(folder / RECORD, outlines)
    say(f"  {before} nodes became {after}")
