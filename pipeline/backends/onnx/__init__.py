"""ONNX Runtime. It is no target: it runs the graphs between PyTorch and the converters."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from paritygate.pipeline.backends.adopting import Adoption, require_shapes
from paritygate.pipeline.backends.session import Session
from paritygate.pipeline.errors import ToolError, UserError
from paritygate.pipeline.process.child import Child
from paritygate.pipeline.process.workspace import Workspace
from paritygate.schemas.ports import Interface


def open_onnx(
    path: Path, interface: Interface, workspace: Workspace, optimize: bool = False, scan_ranges: bool = False
) -> Session:
    child = Child("ONNX Runtime", f"{__name__}.worker", workspace)
    return Session.load(child, [path], interface, "cpu", optimize=optimize, scan_ranges=scan_ranges)


def adopt_onnx_file(adoption: Adoption, precision: str) -> Callable[[], Session]:
    try:
        session = open_onnx(adoption.file, adoption.wanted, adoption.workspace)
    except ToolError as error:
        raise UserError(f"{adoption.file} does not load. {error.reason}") from None
    with session:
        inputs, outputs = session.child.call("ports")
        probing = adoption.probing(list(inputs), outputs)
        require_shapes(probing, {name: shape for name, (shape, _) in inputs.items()})
        for port in probing.inputs:
            port.dtype = inputs[port.runtime_name][1]
        session.rebind(probing)
        interface = adoption.paired(probing, session.run(adoption.sample))
    return partial(open_onnx, adoption.file, interface, adoption.workspace)
