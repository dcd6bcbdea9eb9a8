"""Opening an ONNX file with ONNX Runtime."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from paritygate.pipeline._support.errors import ToolError, UserError
from paritygate.pipeline._support.process.child import Child
from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline.backends.adopting import Adoption, require_shapes
from paritygate.pipeline.places.base import Runnable
from paritygate.pipeline.places.cpu import Cpu
from paritygate.pipeline.places.session import Session
from paritygate.schemas.ports import Interface
from paritygate.schemas.records import GraphCount

if TYPE_CHECKING:
    from paritygate.pipeline._support.arrays import Arrays
    from paritygate.pipeline.backends.onnx.worker import Worker

WORKER = f"{__package__}.worker"


def open_onnx(
    path: Path, interface: Interface, workspace: Workspace, optimize: bool = False, scan_ranges: bool = False
) -> "Session[Worker]":
    """Loads the graph on the CPU. With `scan_ranges`, the worker's `ranges` covers every run that follows."""
    settings = {"optimize": optimize, "scan_ranges": scan_ranges}
    return Cpu().open(Runnable("ONNX Runtime", WORKER, [path], interface, settings), workspace)


def open_rounded(path: Path, interface: Interface, workspace: Workspace) -> "Session[Worker]":
    """Loads the graph with each tensor rounded to fp16."""
    settings = {"optimize": True, "scan_ranges": True, "rounded": True}
    session = Cpu().open(Runnable("ONNX Runtime", WORKER, [path], interface, settings), workspace)
    session.options = {}
    return session


def count_graph(
    path: Path, interface: Interface, sample: "Arrays", workspace: Workspace, channels_first: Sequence[str] = ()
) -> GraphCount:
    """What the graph computes for that sample."""
    spec = interface.model_dump() | {"files": [str(path.absolute())], "channels_first": channels_first}
    child: Child[Worker] = Child("ONNX Runtime", WORKER, workspace)
    with child:
        return child.remote.count(spec, sample, workspace.threads)


def adopt_onnx_file(adoption: Adoption, precision: str) -> Callable[[], Session]:
    """Pairs the ports of an ONNX file from elsewhere with the model's, and returns what opens it."""
    try:
        session = open_onnx(adoption.file, adoption.wanted, adoption.workspace)
    except ToolError as error:
        raise UserError(f"{adoption.file} does not load. {error.reason}") from None
    with session:
        inputs, outputs = session.remote.ports()
        probing = adoption.probing(list(inputs), outputs)
        require_shapes(probing, {name: shape for name, (shape, _) in inputs.items()})
        for port in probing.inputs:
            port.dtype = inputs[port.runtime_name][1]
        session.rebind(probing)
        interface = adoption.paired(probing, session.run(adoption.sample))
    return partial(open_onnx, adoption.file, interface, adoption.workspace)
