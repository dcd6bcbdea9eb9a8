"""Simplifying the exported graph with onnxsim."""

from pathlib import Path
from typing import TYPE_CHECKING

from paritygate.pipeline._support.files import write_json
from paritygate.pipeline._support.process.child import Child
from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline._support.progress import say, working
from paritygate.pipeline.model.exported import ONNX, RECORD, Exported

if TYPE_CHECKING:
    from paritygate.pipeline.passes.simplify_worker import Worker

SIMPLIFY_WORKER = "paritygate.pipeline.passes.simplify_worker"


def simplify_model(model: Exported, folder: Path, workspace: Workspace) -> None:
    """Writes the simplified graph into `folder`, with an outline of both graphs."""
    source, destination = (model.folder / ONNX).absolute(), (folder / ONNX).absolute()
    child: Child[Worker] = Child("onnxsim", SIMPLIFY_WORKER, workspace)
    with working("Simplifying"), child:
        before, after, outlines = child.remote.simplify(source, destination, model.record.interface)
    write_json(folder / RECORD, outlines)
    say(f"  {before} nodes became {after}")
