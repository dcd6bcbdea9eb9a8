"""From a graph with the quantiser's decisions to int8 weights, which MNN multiplies in int8 at `memory: low`."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from paritygate.pipeline._support.arrays import Array
from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline.backends.mnn import half
from paritygate.pipeline.backends.mnn.convert import convert
from paritygate.pipeline.backends.mnn.formats import CONVOLUTION, Net

OPTIONS: dict[str, str | int | bool] = {"memory": "low"}
_WEIGHTS, _BIASES = 1, 2
_OFF_A_LEVEL = 0.02


def write_int8(graph: Path, destination: Path, options: dict[str, Any], workspace: Workspace) -> None:
    """Converts the graph, storing in int8 the weights that int8 holds exactly, and all others in fp16."""
    in_float, in_int8, plan = (workspace.scratch / name for name in ("decided.mnn", "int8.mnn", "bits.json"))
    convert(graph, in_float, "fp32", options, workspace)
    convolutions = (one for one in Net(in_float.read_bytes()).operators() if one.kind == CONVOLUTION)
    exact = {
        one.name: _is_exact(one.parameter.vector(_WEIGHTS, "<f4"), one.parameter.vector(_BIASES, "<f4").size)
        for one in convolutions
    }
    half.round_weights(in_float, in_float, but=[name for name, is_exact in exact.items() if is_exact])
    layers = [
        {"opName": name, "weight": [{"name": name, "bits": 8 * is_exact, "asymmetric": False, "blockSize": -1}]}
        for name, is_exact in exact.items()
    ]
    plan.write_text(json.dumps({"version": "0.0.0", "algo": [{"type": "QUANTIZE", "quantParams": {"layer": layers}}]}))
    convert(in_float, in_int8, "fp32", {"compressionParamsFile": plan.name}, workspace)
    convert(in_int8, destination, "fp16", {}, workspace)
    for file in in_float, in_int8:
        file.unlink()


def _is_exact(weights: Array, outputs: int) -> bool:
    if not outputs or not weights.size or weights.size % outputs:
        return False
    rows = weights.reshape(outputs, -1)
    levels = rows * (127 / np.maximum(np.abs(rows).max(1, keepdims=True), 1e-30))
    return rows.shape[1] > 1 and bool(np.abs(levels - np.round(levels)).max() < _OFF_A_LEVEL)
