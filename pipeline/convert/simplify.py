"""Simplifying the exported graph with onnxsim."""

from pathlib import Path
from typing import TYPE_CHECKING

from paritygate.pipeline._support.errors import explaining
from paritygate.pipeline._support.files import write_json
from paritygate.pipeline._support.process.child import Child
from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline._support.progress import announced, say, working
from paritygate.pipeline.convert.fixes import untried_fixes
from paritygate.pipeline.model.exported import ONNX, RECORD, Exported, Graph
from paritygate.schemas.verdict import NOT_TRIED

if TYPE_CHECKING:
    from paritygate.pipeline.passes.simplify_worker import Worker

SIMPLIFY_WORKER = "paritygate.pipeline.passes.simplify_worker"


def simplify_model(model: Exported, folder: Path, workspace: Workspace) -> None:
    """Writes each network's simplified graph into `folder`, with an outline of both its graphs."""
    for name in announced(model.job.networks):
        (own := Graph(folder, folder).part(name).folder).mkdir(parents=True, exist_ok=True)
        _simplify_network(model.part(name), own, workspace.inside(name))


def _simplify_network(model: Exported, folder: Path, workspace: Workspace) -> None:
    source, destination = (model.folder / ONNX).absolute(), (folder / ONNX).absolute()
    child: Child[Worker] = Child("onnxsim", SIMPLIFY_WORKER, workspace)
    with (
        working("Simplifying"),
        explaining("The graph cannot be simplified", f"{untried_fixes(model)} {NOT_TRIED}"),
        child,
    ):
        before, after, outlines = child.remote.simplify(source, destination, model.record.interface)
    write_json(folder / RECORD, outlines)
    say(f"  {before} nodes became {after}")
