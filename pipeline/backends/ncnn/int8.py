"""Writing the quantiser's decisions in ncnn's documented int8 format. Its own ncnn2int8 is not in the wheel.

A layer that is added for another has that one's name, then `#`.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from paritygate.pipeline._support.arrays import Array
from paritygate.pipeline.backends.embeddings import levels_and_peaks
from paritygate.pipeline.backends.fingerprints import fingerprint, signed_peaks
from paritygate.pipeline.backends.int8 import Decisions, Int8Layer
from paritygate.pipeline.backends.ncnn.attention import split_attention
from paritygate.pipeline.backends.ncnn.formats import Layer, Weight
from paritygate.pipeline.backends.ncnn.fp32_layers import FEATURE_MASK

Shapes = dict[str, tuple[int, ...]]  # by blob, without the batch
_CONVOLUTIONS = ("Convolution", "ConvolutionDepthWise")
_HAS_BIAS = {"Convolution": "5", "InnerProduct": "1"}
_ACTIVATION, _SCALABLE = "9", ("0", "1", "2")  # none, ReLU and leaky ReLU, through which a positive factor passes
_ACTIVATIONS = {"1": "ReLU", "2": "ReLU", "3": "Clip", "4": "Sigmoid", "5": "Mish", "6": "HardSwish"}
_PLAIN_GEMM = {"0": 1, "1": 1, "2": 0, "4": 0, "14": 0}  # input × fixed weights, with no factor or transposed result
# Its int8 Winograd kernels overflow on weights of more than 6 bits. An Arm CPU with dot products never uses them.
_NO_WINOGRAD = 64
_ALIKE = 1e-3
_LARGEST_BIAS = 1000  # after the division by its row's factor; fp16 must hold it beside the sums


def write_int8(layers: list[Layer], decisions: Decisions, shapes: Shapes) -> tuple[list[Layer], list[str]]:
    """The layers, with each product and embedding that was decided on in int8, and the nodes of those products."""
    layers = [part for layer in layers for part in split_attention(layer, shapes)]
    matches = {layer.name: one for layer in layers if (one := _match(layer, decisions.layers))}
    producers = {blob: layer for layer in layers for blob in layer.outputs}
    folded = {one.name for one in layers if one.name in matches and _fold_gain(one, matches[one.name], producers)}
    result: list[Layer] = []
    for layer in layers:
        if one := matches.get(layer.name):
            result += _int8_layers(layer, one, shapes, layer.name in folded)
        else:
            result += _int8_table(layer, decisions.tables.values()) if layer.type == "Embed" else [layer]
    return result, [one.node for one in matches.values()]


def _rows(layer: Layer) -> Array | None:
    """Its weights as outputs × inputs, if it is of a kind that has int8 kernels."""
    settings = layer.settings
    if layer.type in _HAS_BIAS and layer.weights:
        return layer.weights[0].values.reshape(int(settings["0"]), -1)
    is_plain = layer.type == "Gemm" and all(float(settings.get(key, one)) == one for key, one in _PLAIN_GEMM.items())
    if not is_plain or settings.get("5") != "1" or len(layer.inputs) > 1:
        return None
    values, outputs = layer.weights[0].values, int(settings["8"])
    if len(layer.weights) > 1 and (settings.get("10") != "4" or layer.weights[1].values.size != outputs):
        return None
    return values.reshape(outputs, -1) if settings.get("3") == "1" else values.reshape(-1, outputs).T


def _match(layer: Layer, decided: Sequence[Int8Layer]) -> Int8Layer | None:
    """The quantiser's decision for this layer, if just one fits. pnnx renames layers, so it is found by its weights."""
    if (rows := _rows(layer)) is None:
        return None
    own = fingerprint(rows)
    alike = [
        (one, slice(start, start + len(rows)))  # attention's joint projection becomes three layers
        for one in decided
        if one.levels.shape[1] == rows.shape[1] > 1 and len(one.levels) in (len(rows), 2 * len(rows), 3 * len(rows))
        for start in range(0, len(one.levels), len(rows))
        if np.abs(one.fingerprint[start : start + len(rows)] - own).max() < _ALIKE
    ]
    if len(alike) != 1:
        return None
    one, part = alike[0]
    return replace(
        one, levels=one.levels[part], steps=one.steps[part], peaks=one.peaks[part], correction=one.correction[part]
    )


def _fold_gain(layer: Layer, one: Int8Layer, producers: Mapping[str, Layer]) -> bool:
    """Puts the input's gain into the convolution before, where that changes nothing else and saves a layer."""
    before = producers[layer.inputs[0]]
    if one.gain is None or one.shift or layer.type != "Convolution" or before.type not in _CONVOLUTIONS:
        return False
    if (
        not before.weights
        or before.settings.get(_ACTIVATION, "0") not in _SCALABLE
        or before.settings.get("7", "1") not in ("1", before.settings["0"])
    ):
        return False
    for weight in before.weights:
        weight.values = (weight.values.reshape(len(one.gain), -1) * one.gain[:, None]).ravel()
    return True


def _int8_layers(layer: Layer, one: Int8Layer, shapes: Shapes, has_its_gain: bool) -> list[Layer]:
    rows = _rows(layer)
    assert rows is not None
    fused = signed_peaks(rows) / one.peaks  # what pnnx has multiplied each output channel by
    levels, steps = one.levels * np.sign(fused).astype(np.int8)[:, None], one.steps * np.abs(fused)
    bias = (layer.weights[1].values if len(layer.weights) > 1 else 0) + one.correction * fused
    source, before = shapes.get(layer.inputs[0], ()), list[Layer]()
    if one.gain is not None and not has_its_gain:
        before = _scaled_input(layer, one.gain, one.shift, source)
    if layer.type == "Gemm":
        return before + _gemm(layer, levels, steps, bias, len(shapes[layer.outputs[0]]))
    if one.is_dynamic and layer.type == "InnerProduct":
        return before + _by_row(layer, levels, steps, bias, len(shapes[layer.outputs[0]]))
    if one.is_dynamic and layer.type == "Convolution" and len(source) == 3:
        return before + _by_pixel(layer, levels, steps, bias)
    limit = max(map(abs, one.input_range)) or 1.0
    scales = [Weight(np.asarray(values, np.float32), False) for values in (bias, 1 / steps, [127 / limit])]
    layer.weights = [Weight(levels.astype(np.int8).ravel(), True), *scales]
    layer.settings |= {_HAS_BIAS[layer.type]: "1", "8": "1"}
    if layer.type == "Convolution" and layer.settings.get("1") == "3":
        layer.settings[FEATURE_MASK] = str(_NO_WINOGRAD)
    return [*before, layer]


def _scaled_input(layer: Layer, gain: Array, shift: float, shape: tuple[int, ...]) -> list[Layer]:
    source, name = layer.inputs[0], f"{layer.name}#gain"
    layer.inputs = [name]
    if layer.type == "Convolution":
        weights = [Weight(gain, False), Weight(np.full(len(gain), -shift, np.float32), False)]
        return [Layer("Scale", name, [source], [name], {"0": str(len(gain)), "1": "1"}, weights)]
    spanned = next(count for count in range(1, len(shape) + 1) if math.prod(shape[-count:]) == len(gain))
    layers = _multiplied(name, source, name, gain.reshape((1,) * (len(shape) - spanned) + shape[-spanned:]))
    if shift:  # pnnx has made an inner product of a convolution
        layer.inputs = [shifted := f"{layer.name}#shift"]
        layers.append(Layer("BinaryOp", shifted, [name], [shifted], {"0": "1", "1": "1", "2": f"{shift:.9e}"}))
    return layers


def _multiplied(name: str, source: str, result: str, factors: Array) -> list[Layer]:
    """Layers that multiply a blob by `factors`. Those have the blob's rank, or ncnn would guess their axes."""
    keys = ("0", "1", "11", "2") if factors.ndim == 4 else ("0", "1", "2")
    sizes = {key: str(length) for key, length in zip(keys, factors.shape[::-1], strict=False)}
    stored = Layer(
        "MemoryData", f"{name}s", [], [f"{name}s"], sizes, [Weight(factors.astype(np.float32).ravel(), False)]
    )
    return [stored, Layer("BinaryOp", name, [source, f"{name}s"], [result], {"0": "2"})]


def _gemm(layer: Layer, levels: Array, steps: Array, bias: Array, rank: int) -> list[Layer]:
    """The layer as an int8 Gemm. That has one scale for all weights, so each output's own is a factor after it."""
    largest = steps.max()
    factors = np.maximum(steps / largest, np.maximum(np.abs(bias) / _LARGEST_BIAS, 1e-3))
    levels = np.round(levels * (steps / largest / factors).astype(np.float32)[:, None]).astype(np.int8)
    own = [Weight((bias / factors).astype(np.float32), True), Weight(np.array([1 / largest], np.float32), False)]
    layer.weights = [Weight(levels.ravel(), True), *own]
    layer.settings |= {"3": "1", "6": "1", "10": "4", "18": "2"}
    result, layer.outputs = layer.outputs[0], [f"{layer.name}#sums"]
    return [
        layer,
        *_multiplied(f"{layer.name}#step", layer.outputs[0], result, factors.reshape((1,) * (rank - 1) + (-1,))),
    ]


def _by_pixel(layer: Layer, levels: Array, steps: Array, bias: Array) -> list[Layer]:
    """A 1 × 1 convolution as Gemm, which finds a range for each pixel as it runs."""
    outputs, inputs = levels.shape
    pixels, like, rows, sums, image, scaled = (
        f"{layer.name}#{part}" for part in ("in", "like", "rows", "sums", "out", "step")
    )
    sizes = {
        "2": "1",
        "3": "1",
        "5": "1",
        "6": "1",
        "8": str(outputs),
        "9": str(inputs),
        "10": "-1",
        "14": "1",
        "18": "2",
    }
    typical = float(np.median(steps))
    stored = [Weight(levels.ravel(), True), Weight(np.array([1 / typical], np.float32), False)]
    factors = [Weight(np.asarray(one, np.float32), False) for one in (steps / typical, bias)]
    layers = [
        Layer("Split", pixels, layer.inputs, [pixels, like], {}),
        Layer("Reshape", rows, [pixels], [rows], {"0": "-1", "1": str(inputs)}),
        Layer("Gemm", layer.name, [rows], [sums], sizes, stored),
        Layer("Reshape", image, [sums, like], [image], {"6": f'"1w,1h,{outputs}"'}),
        Layer("Scale", scaled, [image], [scaled], {"0": str(outputs), "1": "1"}, factors),
    ]
    return _with_activation(layer, layers)


def _by_row(layer: Layer, levels: Array, steps: Array, bias: Array, rank: int) -> list[Layer]:
    """An inner product as Gemm, which finds a range for each row as it runs."""
    (outputs, inputs), (rows, product, flat) = (
        levels.shape,
        (f"{layer.name}#{part}" for part in ("rows", "product", "flat")),
    )
    gemm = Layer("Gemm", layer.name, [rows], [product], {"5": "1", "8": str(outputs), "9": str(inputs)})
    layers = [
        Layer("Reshape", rows, layer.inputs, [rows], {"0": str(inputs), "1": "-1"}),
        *_gemm(gemm, levels, steps, bias, 2),
    ]
    return _with_activation(layer, layers + [Layer("Reshape", flat, [product], [flat], {"0": "-1"})] * (rank == 1))


def _with_activation(layer: Layer, layers: list[Layer]) -> list[Layer]:
    """Gives the layers that replace `layer` its fused activation and its output."""
    if (activation := layer.settings.get(_ACTIVATION, "0")) != "0":
        values = layer.settings.get("-23310", "0").split(",")[1:] or layer.settings.get("10", "").split(",")
        settings = {str(key): value for key, value in enumerate(values) if value}
        layers.append(Layer(_ACTIVATIONS[activation], f"{layer.name}#activation", layers[-1].outputs, [], settings))
    layers[-1].outputs = layer.outputs
    return layers


def _int8_table(layer: Layer, decided: Iterable[Array]) -> list[Layer]:
    table = layer.weights[0].values.reshape(-1, int(layer.settings["0"]))
    own = fingerprint(table)
    if len(layer.weights) > 1 or not any(
        one.shape == own.shape and np.allclose(own, one, atol=_ALIKE) for one in decided
    ):
        return [layer]
    levels, peaks = levels_and_peaks(table)
    first, second, rows, factors = (f"{layer.name}#{part}" for part in ("ids", "same_ids", "rows", "peaks"))
    settings = layer.settings | {"0": "1", "3": str(len(peaks))}
    stored = [Weight(levels.ravel(), True), Weight(np.array([127], np.float32), False)]
    return [
        Layer("Split", first, layer.inputs, [first, second], {}),
        Layer("Embed", layer.name, [first], [rows], layer.settings | {"18": "2"}, stored),
        Layer("Embed", factors, [second], [factors], settings, [Weight(peaks.ravel(), True)]),
        Layer("BinaryOp", rows, [rows, factors], layer.outputs, {"0": "2"}),
    ]
