"""Making an int8 model with MNN's native quantiser."""

import json
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from paritygate.pipeline._support.errors import ToolError
from paritygate.pipeline._support.progress import counted
from paritygate.pipeline.backends.base import Calibration, Source
from paritygate.pipeline.backends.mnn import magnitudes, scales
from paritygate.pipeline.backends.mnn.convert import move_result, tools_child
from paritygate.pipeline.backends.mnn.formats import Net
from paritygate.pipeline.passes.graphs import constant_input, load_graph, nodes
from paritygate.pipeline.places.session import Session
from paritygate.pipeline.runtime.tensors import to_tensor
from paritygate.schemas.ports import Interface, Port


def quantize(
    source: Source,
    interface: Interface,
    float_model: Path,
    destination: Path,
    calibration: Calibration,
    open_float: Callable[[Interface], Session[Any]],
) -> list[str]:
    """Writes the int8 model to `destination`, and returns the names of the repairs that it made."""
    own_scales = calibration.method in ("percentile", "max")
    native = replace(calibration, method="admm") if own_scales else calibration
    if native.method == "admm":  # it uses only the sample that the file system lists last
        native = replace(native, samples=native.samples[:1])
    _run_quantizer(source, float_model, destination, native)
    if not own_scales or scales.NAME in source.skipped:
        return []
    net, fed = Net(destination.read_bytes()), [port.runtime_name for port in interface.inputs]
    names = list(net.scales())
    inner = [Port(name=name, runtime_name=name, shape=[], dtype="float32") for name in names if name not in fed]
    exposed = Interface(inputs=interface.inputs, outputs=inner)
    statistics = magnitudes.gather(names, calibration.samples, lambda: open_float(exposed), source.workspace.scratch)
    scales.recalibrate(net, statistics, calibration.method, [port.runtime_name for port in interface.outputs])
    destination.write_bytes(net.data)
    return [scales.NAME]


def quantized_nodes(source: Source, calibration: Calibration) -> list[str]:
    """MNN makes a convolution of every product with fixed weights, and its quantiser takes each convolution."""
    products = nodes(load_graph(source.file), "Conv", "Gemm", "MatMul")
    names = (str(node.name) for node in products if constant_input(node, 1) is not None)
    return [name for name in names if name not in calibration.keep_float]


def _run_quantizer(source: Source, float_model: Path, destination: Path, calibration: Calibration) -> None:
    scratch = source.workspace.scratch
    _write_samples(source, calibration, scratch / (folder := f"samples_{len(calibration.samples)}"))
    config = {
        "input_type": "sequence",
        "path": f"{folder}/",
        "used_sample_num": len(calibration.samples),
        "feature_quantize_method": calibration.method.upper(),
        "weight_quantize_method": "MAX_ABS",
        "skip_quant_op_names": _operators(calibration),
    }
    (scratch / "quantization.json").write_text(json.dumps(config), encoding="utf-8")
    with tools_child(source.workspace) as child:
        try:
            child.remote.quantize([float_model.name, "quantized.mnn", "quantization.json"])
        except ToolError as error:
            reason = f"{error.reason} in its {calibration.method.upper()} pass. Use the method `dynamic`"
            raise ToolError(reason, source.workspace.log) from None
    move_result(scratch / "quantized.mnn", destination, "MNN's quantiser", source.workspace)


def _write_samples(source: Source, calibration: Calibration, root: Path) -> None:
    if root.exists():  # `tune` builds from one source many times
        return
    outputs = [port.runtime_name for port in source.interface.outputs]
    for number, sample in enumerate(counted(calibration.samples, "Calibrating")):
        folder, inputs = root / f"{number:05}", []
        for port in source.interface.inputs:
            tensor = to_tensor(sample[port.name], port.model_dump())
            file = folder / f"{port.runtime_name}.txt"
            if not file.resolve().is_relative_to(folder.resolve()):
                raise ToolError(f"MNN's quantiser cannot take an input named {port.name!r}. Rename it")
            file.parent.mkdir(parents=True, exist_ok=True)
            tensor.astype(float).tofile(file, " ", "%.7g")
            inputs.append({"name": port.runtime_name, "shape": tensor.shape})
        (folder / "input.json").write_text(json.dumps({"inputs": inputs, "outputs": outputs}), encoding="utf-8")


def _operators(calibration: Calibration) -> list[str]:
    """MNN's names for the nodes kept in float. It names an operator after its output, with a suffix for a product."""
    kept = [node for node in load_graph(calibration.graph).graph if node.name in calibration.keep_float]
    return [f"{value.name}{suffix}" for node in kept for value in node.outputs for suffix in ("", "__matmul_converted")]
