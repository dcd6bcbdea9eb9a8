"""Running the pnnx binary. `pnnx.convert()` ignores its exit code and runs generated code."""

import re
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from paritygate.pipeline._support.errors import ToolError
from paritygate.pipeline._support.files import link
from paritygate.pipeline._support.process.child import Child
from paritygate.pipeline._support.process.spawn import run_program
from paritygate.pipeline.backends.base import Source, UnsupportedOperators
from paritygate.pipeline.backends.failures import max_silence_for, with_last_error_line
from paritygate.pipeline.backends.ncnn.formats import Layer, read_param, read_weights
from paritygate.pipeline.data.ports import sized
from paritygate.schemas.params import Size
from paritygate.schemas.ports import Interface

if TYPE_CHECKING:
    from paritygate.pipeline.backends.ncnn.worker import Worker

NO_BATCH_AXIS = 233
_CRASHED_AT = re.compile(r'invalid model\. In Node, \(".*?", (\w+),')
_TYPES = {"float32": "f32", "int64": "i64", "int32": "i32", "uint8": "u8", "bool": "bool"}


def convert(source: Source, options: dict[str, Any], fp16: bool = False) -> tuple[list[Layer], Interface]:
    """The model's layers and ports. pnnx runs once for a source's scratch folder, however often it is asked."""
    scratch = source.workspace.scratch
    param, weights, script = (scratch / name for name in ("model.ncnn.param", "model.ncnn.bin", "model_ncnn.py"))
    child: Child[Worker] = Child("ncnn", f"{__package__}.worker", source.workspace)
    with child:
        if not script.exists():
            try:
                run_program(
                    "pnnx",
                    _command(source, options, fp16),
                    source.workspace,
                    max_silence_for(source.file, source.workspace.tools),
                )
            except ToolError as error:
                if operators := _CRASHED_AT.findall(child.output()):
                    raise UnsupportedOperators(operators) from None
                raise with_last_error_line(error, child.output()) from None
        if not all(file.exists() for file in (param, weights, script)):
            raise with_last_error_line(ToolError("pnnx wrote no model", source.workspace.log), child.output())
        try:
            layers = read_param(param)
            # pnnx exits 0 with operators that ncnn lacks.
            if unknown := child.remote.unknown_types(list(dict.fromkeys(layer.type for layer in layers))):
                raise UnsupportedOperators(unknown)
            read_weights(weights, layers, child.remote.weight_layout(param))
        except (ValueError, KeyError) as error:
            raise ToolError(f"pnnx wrote a broken model: {error}", source.workspace.log) from None
    return layers, _interface(source.interface, script.read_text(encoding="utf-8"))


def _command(source: Source, options: dict[str, Any], fp16: bool) -> list[str]:
    spec = find_spec("pnnx")  # importing it would import torch
    assert spec and spec.origin
    model = link(source.file, source.workspace.scratch / f"model{source.file.suffix}")
    command = [str(Path(spec.origin).with_name("pnnx")), model.name, f"fp16={fp16:d}"]
    first = source.sizes[0]
    # pnnx keeps dynamic what differs between two shapes, so the second differs in every dimension that can.
    second = {
        name: next((one[name] for one in source.sizes if one[name] != value), value) for name, value in first.items()
    }
    command.append(f"inputshape={_shapes(source.interface, first)}")
    if second != first:
        command.append(f"inputshape2={_shapes(source.interface, second)}")
    return command + [f"{name}={int(value) if isinstance(value, bool) else value}" for name, value in options.items()]


def _shapes(interface: Interface, size: Size) -> str:
    return ",".join(f"{sized(port.shape, size)}{_TYPES[port.dtype]}".replace(" ", "") for port in interface.inputs)


def _interface(source: Interface, script: str) -> Interface:
    """The ports with ncnn's names, types and batch axes. The axes are read from pnnx's script, which is never run."""
    axes = dict(re.findall(r'ex\.input\("(\w+)".*batch_index=(\d+)', script))
    axes |= dict(re.findall(r"\b(out\d+)\.numpy\(.*batch_index=(\d+)", script))
    result = source.model_copy(deep=True)
    for prefix, ports in ("in", result.inputs), ("out", result.outputs):
        for position, port in enumerate(ports):
            port.runtime_name = f"{prefix}{position}"
            port.batch_index = int(axes.get(port.runtime_name, NO_BATCH_AXIS))
            port.dtype = "int32" if prefix == "in" and port.dtype.startswith("int") else "float32"
    return result
