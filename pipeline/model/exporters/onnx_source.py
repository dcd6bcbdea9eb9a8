"""An ONNX file as the checkpoint: its inputs get the user's names and shapes; its metadata stays."""

from collections.abc import Sequence
from pathlib import Path

import onnx_ir as ir

from paritygate.pipeline._support.errors import UserError, some
from paritygate.pipeline.model.checkpoints.forms import external_data_files
from paritygate.pipeline.model.exporters.naming import require_same_order
from paritygate.pipeline.model.exporters.tidy import finish_graph
from paritygate.pipeline.passes.graphs import forget_shapes, load_graph
from paritygate.schemas.jobs import ExportJob
from paritygate.schemas.ports import Port


def adopt_onnx(job: ExportJob, inputs: Sequence[Port], destination: Path) -> dict[str, str]:
    """Writes the checkpoint to `destination` under the user's names. Returns the file's own name for each."""
    path = Path(job.checkpoint)
    if unused := [key for key in ("build", "prepare", "weights_key", "forward") if getattr(job, key)]:
        raise UserError(f"{path} is an ONNX file, to which {some(unused)} cannot apply. Remove that setting.")
    external_data_files(path)
    model = load_graph(path)
    opset = model.opset_imports.get("", 0)
    if job.export.opset not in ("auto", opset):
        raise UserError(f"{path} has opset {opset} and is not exported again. Remove export.opset.")
    graph = model.graph
    fed = [value for value in graph.inputs if value.const_value is None]
    graph.inputs.clear()  # old exporters list the weights as inputs too, which stops constant folding
    graph.inputs.extend(fed)
    model.ir_version = max(model.ir_version, 4)
    values = _pair(path, "inputs", [port.name for port in inputs], fed)
    for port in inputs:
        _check_input(path, port, values[port.name])
    values |= _pair(path, "outputs", job.outputs or [str(value.name) for value in graph.outputs], list(graph.outputs))
    original = {name: str(value.name) for name, value in values.items()}
    for value in [output for node in graph for output in node.outputs if output.name in values]:
        value.name = f"{value.name}_inner"
    for name, value in values.items():
        value.name = name
    forget_shapes(model)
    finish_graph(model, destination, {port.name: port.shape for port in inputs})
    return original


def _pair(path: Path, key: str, names: list[str], values: list[ir.Value]) -> dict[str, ir.Value]:
    own = {str(value.name): value for value in values}
    if len(names) != len(values):
        raise UserError(f"`{key}` names {len(names)}, but {path} has {len(values)}: {some(list(own))}. List them all.")
    if set(names) == set(own):
        return {name: own[name] for name in names}
    require_same_order(key, names, list(own), f"{path} has")
    return dict(zip(names, values, strict=True))


def _check_input(path: Path, port: Port, value: ir.Value) -> None:
    key = f"inputs.{port.name}"
    if value.dtype and value.dtype.numpy().name != port.dtype:
        raise UserError(f"{key}.dtype is {port.dtype}, but {path} takes {value.dtype.numpy().name}. Correct it.")
    own = list(value.shape or port.shape)
    fixed = [(axis, length) for axis, length in enumerate(own) if isinstance(length, int) and length > 0]
    if len(own) != len(port.shape) or any(port.shape[axis] != length for axis, length in fixed):
        raise UserError(f"{key}.shape is {port.shape}, but {path} takes {value.shape}. Correct it.")
