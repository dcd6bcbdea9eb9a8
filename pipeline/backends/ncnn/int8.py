"""Writing ncnn's documented int8 format. Its own ncnn2table and ncnn2int8 are not in the wheel."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from paritygate.pipeline._support.arrays import Array
from paritygate.pipeline.backends import clipping, magnitudes
from paritygate.pipeline.backends.base import Calibration, Source
from paritygate.pipeline.backends.ncnn.formats import Layer, Weight, write_model
from paritygate.pipeline.devices.session import Session

OUTPUTS, GROUPS, INT8_SCALES, DYNAMIC_WEIGHTS = "0", "7", "8", "19"  # ids of the layers' settings
_TYPES = ("Convolution", "ConvolutionDepthWise", "InnerProduct")
_QUANTILES = np.linspace(0, 1, 33)


def quantize(
    layers: list[Layer], source: Source, calibration: Calibration, open_float: Callable[[list[Path]], Session]
) -> list[str]:
    """Turns the convolutions and inner products among `layers` into int8, in place, and returns warnings."""
    chosen = [one for one in layers if one.type in _TYPES and one.weights and one.settings.get(DYNAMIC_WEIGHTS) != "1"]
    scratch, inputs = source.workspace.scratch, [layer.inputs[0] for layer in chosen]

    def write_and_open() -> Session:
        write_model(layers, *(files := [scratch / "float.param", scratch / "float.weights"]))
        return open_float(files)

    statistics = magnitudes.gather(inputs, calibration.samples, write_and_open, scratch)
    kept = _layers_of(calibration, chosen)
    for layer in chosen:
        limit = clipping.threshold(calibration.method, *statistics[layer.inputs[0]])
        if layer.name not in kept and 0 < limit < np.inf:
            _quantize_layer(layer, limit)
    weights = [weight.values for layer in layers for weight in layer.weights]
    share = sum(one.size for one in weights if one.dtype == np.int8) / (sum(one.size for one in weights) or 1)
    only = f"Only {share:.0%} of the weights are int8, which is for convolutions and inner products; the rest are fp16."
    return [only] if share < 0.5 else []


def _quantize_layer(layer: Layer, input_limit: float) -> None:
    scales_count = layer.settings.get(GROUPS, "1") if layer.type == "ConvolutionDepthWise" else layer.settings[OUTPUTS]
    rows = layer.weights[0].values.reshape(int(scales_count), -1)
    peaks = np.abs(rows).max(1)
    scales = (127 / np.where(peaks > 1e-20, peaks, 127)).astype(np.float32)
    layer.weights[0].values = np.round(rows * scales[:, None]).clip(-127, 127).astype(np.int8).ravel()
    layer.weights += [Weight(scales, False), Weight(np.array([127 / input_limit], np.float32), False)]
    layer.settings[INT8_SCALES] = "1"


def _layers_of(calibration: Calibration, layers: list[Layer]) -> set[str]:
    """The names of the layers to keep in float. pnnx renames them all, so a node is found again by its weights."""
    if not calibration.keep_float:
        return set()
    from paritygate.pipeline.passes.graphs import constant_input, load_graph

    def shape_of(values: Array) -> Array:
        return np.quantile(values, _QUANTILES) / (np.abs(values).mean() or 1)  # the same after a fused scale

    names = set()
    for node in load_graph(calibration.graph).graph:
        weights = constant_input(node, 1) if node.name in calibration.keep_float else None
        if weights is not None and node.op_type in ("Conv", "Gemm", "MatMul"):
            wanted = shape_of(weights)
            alike = [layer for layer in layers if layer.weights[0].values.size == weights.size]
            distances = {layer.name: np.abs(shape_of(layer.weights[0].values) - wanted).sum() for layer in alike}
            names |= {name for name, distance in distances.items() if distance <= min(distances.values())}
    return names
