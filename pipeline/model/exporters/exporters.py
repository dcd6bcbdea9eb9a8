"""The two ONNX exporters."""

import traceback
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from unittest.mock import patch

import onnx
import torch

from paritygate.pipeline._support.errors import ToolError
from paritygate.pipeline.model.exporters.decompositions import DECOMPOSITIONS
from paritygate.pipeline.model.exporters.flat import SCOPE, Flat
from paritygate.pipeline.model.exporters.uneven_pooling import PoolingAsProducts
from paritygate.pipeline.model.exporters.watching import users_line
from paritygate.schemas.params import Export
from paritygate.schemas.ports import Port
from paritygate.schemas.verdict import NOT_TRIED

# TorchScript at 17 converts the most models and is the fastest. RKNN stops at 19, which DeformConv needs.
_ATTEMPTS = [("torchscript", 17), ("dynamo", 18), ("dynamo", 19)]


def export_onnx(
    module: Flat,
    example: tuple[torch.Tensor, ...],
    inputs: Sequence[Port],
    outputs: list[str],
    settings: Export,
    path: Path,
    with_lines: bool = False,
) -> str:
    """Writes the module to `path` with the first exporter and opset that work, and returns that exporter.

    With `with_lines`, every node keeps its stack trace. The dynamo exporter's always do.
    """
    attempts = [
        (exporter, opset if settings.opset == "auto" else settings.opset)
        for exporter, opset in _ATTEMPTS
        if settings.exporter in ("auto", exporter)
    ]
    failures, location = [], ""
    for exporter, opset in dict.fromkeys(attempts):
        try:
            export = _dynamo if exporter == "dynamo" else partial(_torchscript, verbose=with_lines)
            export(module, example, inputs, outputs, opset, path)
            _require_known_operators(path, opset)
            return exporter
        except Exception as error:
            traceback.print_exc()
            failures.append(f"{exporter} at opset {opset}: {root_reason(error)}")
            location = location or _location_of(error)
    fix = "Write that operation another way in the model's code, or leave it to your application."
    if module.istft.has_unknown_input:
        location += f" The complex tensor for istft ({module.istft.line}) comes from operations that no exporter has."
        fix = "Compute its real and imaginary parts as real tensors, and give istft torch.complex(real, imaginary)."
    raise ToolError(f"no exporter can export the model.{location} {'; '.join(failures)}\n  Fix: {fix} {NOT_TRIED}")


def _require_known_operators(path: Path, opset: int) -> None:
    """torch 2.14's dynamo exporter writes DeformConv into an opset that does not have it."""
    for node in onnx.load(path, load_external_data=False).graph.node:
        if not node.domain and not onnx.defs.has(node.op_type, opset):
            raise ValueError(f"{node.op_type} needs a later opset")


def root_reason(error: BaseException) -> str:
    """The first line of the error at the bottom of the chain."""
    while error.__cause__:
        error = error.__cause__
    return (str(error).strip() or type(error).__name__).splitlines()[0][:170]


def _dynamic_axes(port: Port) -> dict[int, str]:
    return {axis: length for axis, length in enumerate(port.shape) if isinstance(length, str)}


def _torchscript(
    module: Flat,
    example: tuple[torch.Tensor, ...],
    inputs: Sequence[Port],
    outputs: list[str],
    opset: int,
    path: Path,
    verbose: bool,
) -> None:
    scripted = any(isinstance(child, torch.jit.ScriptModule) for child in module.modules())
    dynamic = {port.name: axes for port in inputs if (axes := _dynamic_axes(port))}
    export = partial(
        torch.onnx.export,
        torch.jit.trace(module, example, check_trace=False) if scripted else module,
        example,
        str(path),
        dynamo=False,
        verbose=verbose,
        opset_version=opset,
        input_names=[port.name for port in inputs],
        output_names=outputs,
        dynamic_axes=dynamic,
    )
    try:
        export()
    except torch.onnx.OnnxExporterError as error:
        if dynamic or "adaptive_avg_pool2d" not in str(error):
            raise
        with PoolingAsProducts():
            export()


def _dynamo(
    module: Flat, example: tuple[torch.Tensor, ...], inputs: Sequence[Port], outputs: list[str], opset: int, path: Path
) -> None:
    dynamic = tuple(_dynamic_axes(port) or None for port in inputs)
    program = torch.onnx.export(
        module if any(dynamic) else _decomposed(module, example),
        example,
        dynamo=True,
        opset_version=opset,
        input_names=[port.name for port in inputs],
        output_names=outputs,
        dynamic_shapes=(dynamic,) if any(dynamic) else None,
    )
    assert program is not None
    if (written := program.model.opset_imports[""]) != opset:
        raise ValueError(f"it wrote opset {written} instead; set export.opset to {written}")
    program.save(path, external_data=False)


def _decomposed(module: Flat, example: tuple[torch.Tensor, ...]) -> Flat | torch.export.ExportedProgram:
    try:
        with patch("torch.onnx.is_in_onnx_export", lambda: True):  # models ask, to avoid what cannot be exported
            program = torch.export.export(module, example, strict=False)
    except Exception:  # the exporter has further ways to capture a model, and says best why none works
        return module
    is_needed = any(node.target in DECOMPOSITIONS for node in program.graph.nodes)
    return program.run_decompositions(dict(DECOMPOSITIONS)) if is_needed else program


def _location_of(error: BaseException | None) -> str:
    """The operator that the dynamo exporter could not write, with its module and line, if the error came from one."""
    while error:
        for frame, _ in traceback.walk_tb(error.__traceback__):
            if isinstance(node := frame.f_locals.get("node"), torch.fx.Node) and node.op == "call_function":
                paths = [path for path, _ in node.meta.get("nn_module_stack", {}).values()] or [""]
                module, line = paths[-1].removeprefix(SCOPE).strip("."), users_line(node.meta.get("stack_trace") or "")
                places = "; ".join(filter(None, [module and f"module {module}", line]))
                return f" It stops at {node.target}{f' ({places})' if places else ''}."
        error = error.__cause__
    return ""
