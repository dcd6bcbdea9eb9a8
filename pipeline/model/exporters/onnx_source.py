"""An ONNX file as the checkpoint: its inputs get the user's names and shapes; its metadata stays."""

from collections.abc import Sequence
from pathlib import Path

import onnx_ir as ir

from paritygate.pipeline._support.errors import UserError, some
from paritygate.pipeline.model.checkpoints.forms import external_data_files
from paritygate.pipeline.model.exporters.naming import require_same_order
from paritygate.pipeline.model.exporters.tidy import finish_graph
from paritygate.pipeline.model.float_form import GIVE_FLOAT, FloatForm
from paritygate.pipeline.passes.dequantizing import dequantize, integer_operators
from paritygate.pipeline.passes.graphs import forget_shapes, load_graph, save_graph
from paritygate.pipeline.passes.widening import widen
from paritygate.schemas.jobs import ExportJob
from paritygate.schemas.ports import Interface, Port


def adopt_onnx(
    job: ExportJob, inputs: Sequence[Port], destination: Path, in_float: Path
) -> tuple[Interface, FloatForm]:
    """Writes the checkpoint's float form to `destination` under the user's names.

    Returns its ports under the file's own names, and what the float form changes. If anything, it is also written to
    `in_float` under those names.
    """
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
    types = {value.name: value.dtype.numpy().name for value in fed if value.dtype}
    if form := _to_float_form(model, path):
        save_graph(model, in_float)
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
    ports = Interface(
        inputs=[port.model_copy(update={"runtime_name": original.pop(port.name)}) for port in inputs],
        outputs=[Port(name=name, runtime_name=own, shape=[], dtype="float32") for name, own in original.items()],
    )
    form.ports = ports.model_copy(deep=True)
    for port in form.ports.inputs:
        port.dtype = types.get(port.runtime_name, port.dtype)
    return ports, form


def _to_float_form(model: ir.Model, path: Path) -> FloatForm:
    half, levels = path.name if widen(model) else "", dequantize(model)
    if left := integer_operators(model):
        raise UserError(
            f"{path} is quantised already, and computes with integers in {some(left)}, which no converter reads. "
            f"{GIVE_FLOAT} A file in the QDQ format, with fixed scales and float outputs, is taken too."
        )
    return FloatForm(half=half, is_quantized=levels is not None, levels=min(levels or [0]))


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
