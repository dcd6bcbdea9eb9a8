"""ONNX Runtime. It is no target: it runs the graphs between PyTorch and the converters."""

from pathlib import Path

from paritygate.pipeline.backends.session import Session
from paritygate.pipeline.process.child import Child
from paritygate.pipeline.process.workspace import Workspace
from paritygate.schemas.ports import Interface


def open_onnx(path: Path, interface: Interface, workspace: Workspace, optimize: bool = False) -> Session:
    child = Child("ONNX Runtime", f"{__name__}.worker", workspace)
    return Session.load(child, [path], interface, "cpu", optimize=optimize)
