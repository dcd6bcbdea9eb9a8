"""From ONNX, or from a float .mnn, to a .mnn file."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from paritygate.pipeline._support.errors import ToolError
from paritygate.pipeline._support.files import link
from paritygate.pipeline._support.process.child import Child
from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline.backends.base import UnsupportedOperators
from paritygate.pipeline.backends.failures import max_silence_for, with_last_error_line

if TYPE_CHECKING:
    from paritygate.pipeline.backends.mnn.tools_worker import Worker

APPROXIMATE_GELU = "useGeluApproximation"
_STORAGE = {"fp16": ["--fp16"], "int8-weights": ["--weightQuantBits", "8"], "int4-weights": ["--weightQuantBits", "4"]}
_INT4_DEFAULTS = {"hqq": True}  # on ResNet-18 it loses less than plain, asymmetric or per-block scales
_UUID = re.compile(rb"(?<=\x24\0\0\0)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}(?=\0)")  # a string of 36 bytes
_FIXED_UUID = b"00000000-0000-4000-8000-000000000000"


def tools_child(workspace: Workspace) -> "Child[Worker]":
    return Child("MNN's converter", f"{__package__}.tools_worker", workspace)


def convert(graph: Path, destination: Path, precision: str, options: dict[str, Any], workspace: Workspace) -> None:
    """Writes the graph as a .mnn file in that precision. `options` are the converter's own flags."""
    model, result = link(graph, workspace.scratch / f"model{graph.suffix}"), workspace.scratch / "converted.mnn"
    arguments = [
        "-f",
        graph.suffix[1:].upper(),
        "--modelFile",
        model.name,
        "--MNNModel",
        result.name,
        *_STORAGE.get(precision, []),
    ]
    defaults = {"bizCode": "paritygate", APPROXIMATE_GELU: 0} | (_INT4_DEFAULTS if precision == "int4-weights" else {})
    arguments += [f"--{name}={_value(name, value)}" for name, value in (defaults | options).items()]
    with tools_child(workspace) as child:
        child.max_silence = max_silence_for(graph, workspace.tools)
        try:
            child.remote.convert(arguments)
            if unsupported := re.search(r"These Op Not Support: (.*)", child.output()):
                raise UnsupportedOperators(re.findall(r"ONNX::(\w+)", unsupported[1]) or [unsupported[1].strip()])
            move_result(result, destination, "MNN's converter", workspace)
        except ToolError as error:
            raise with_last_error_line(error, child.output()) from None


def move_result(result: Path, destination: Path, tool: str, workspace: Workspace) -> None:
    """Moves a tool's result to `destination`, with a fixed UUID in the place of the random one.

    It raises ToolError if there is no result, since MNN's tools report success whatever happened.
    """
    if not result.exists() or not result.stat().st_size:
        raise ToolError(f"{tool} reported success but wrote no model", workspace.log)
    data = result.read_bytes()
    result.unlink()
    if found := _UUID.search(data):
        data = data.replace(found[0], _FIXED_UUID)
    destination.write_bytes(data)


def _value(name: str, value: Any) -> str:
    takes_number = name in (APPROXIMATE_GELU, "convertMatmulToConv", "alignDenormalizedValue")
    return (str(int(value)) if takes_number else str(value).lower()) if isinstance(value, bool) else str(value)
