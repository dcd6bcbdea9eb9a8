"""Keeping single layers in fp32 where ncnn computes in fp16, as it does on Arm."""

from collections.abc import Collection

import numpy as np

from paritygate.pipeline._support.arrays import (
    FP16_MAX,
    FP16_SMALLEST_NORMAL,
    Array,
    finite_peak,
    in_fp16,
    relative_error,
)
from paritygate.pipeline.backends.ncnn.formats import Layer, Weight
from paritygate.schemas.ports import Interface

NAME, IDS_NAME = "fp32_layers", "whole_token_ids"
FEATURE_MASK = "31"
_NO_FP16, _NO_VULKAN = 7, 16  # on a GPU the layer goes to the CPU, since ncnn casts nothing between GPU layers
_OPERATION, _SCALAR, _SCALING = "0", "2", ("2", "3", "8")  # BinaryOp's settings; Mul, Div and RDiv
_WEIGHTS_LOST = 0.002  # rounding an ordinary weight loses a tenth of this
_SAFE_PEAK = 0.01
# ncnn 20261020 has no fp16 code on Arm for these, so they get and give fp32.
ALWAYS_FP32 = {
    *("Input", "MemoryData", "Embed"),
    *("Permute", "Squeeze", "ExpandDims", "Tile", "Flip", "Reorg", "CopyTo", "DeepCopy"),
    *("Reduction", "CumulativeSum", "Normalize", "Power", "Exp", "Log", "Softplus", "GLU", "CELU", "Shrink", "Einsum"),
    *("Convolution3D", "Pooling1D", "Pooling3D", "ConvolutionDepthWise1D", "Deconvolution1D", "Deconvolution3D"),
    *("DeformableConv2D", "Fold", "Unfold", "GridSample", "Spectrogram", "InverseSpectrogram"),
}


def is_kept(layer: Layer) -> bool:
    """Whether the layer is marked to stay in fp32."""
    return bool(int(layer.settings.get(FEATURE_MASK, 0)) & _NO_FP16)


def id_carriers(layers: list[Layer], interface: Interface) -> set[str]:
    """The layers between an integer input and its embedding. ncnn would take the ids for floats, and round them."""
    blobs, carriers = {port.runtime_name for port in interface.inputs if port.dtype == "int32"}, set()
    for layer in layers:
        if layer.type != "Embed" and blobs.intersection(layer.inputs):
            carriers.add(layer.name)
            blobs.update(layer.outputs)
    return carriers


def with_unfit_constants(layers: list[Layer]) -> set[str]:
    """The layers that hold or read a constant beyond fp16's range, or that scale by a number too small for it."""
    large = {layer.name for layer in layers if any(finite_peak(one.values) > FP16_MAX for one in _computed_with(layer))}
    blobs = {blob for layer in layers if layer.name in large and not layer.inputs for blob in layer.outputs}
    return large | {layer.name for layer in layers if blobs.intersection(layer.inputs) or _has_unfit_scalar(layer)}


def _computed_with(layer: Layer) -> list[Weight]:
    """The weights that fp16 arithmetic rounds. An int8 layer's scales, which follow its bias, are not."""
    return layer.weights[:2] if layer.weights and layer.weights[0].values.dtype == np.int8 else layer.weights


def with_faint_weights(layers: list[Layer]) -> set[str]:
    """The layers whose weights are so small that fp16 loses much of them."""
    return {
        layer.name
        for layer in layers
        for one in layer.weights[:1]
        if one.values.dtype == np.float32 and not survives_fp16(one.values)
    }


def survives_fp16(weights: Array) -> bool:
    """Whether fp16 holds these weights: none overflows, and underflow loses little."""
    peak = finite_peak(weights)
    return peak <= FP16_MAX and (peak > _SAFE_PEAK or relative_error(weights, in_fp16(weights)) <= _WEIGHTS_LOST)


def _has_unfit_scalar(layer: Layer) -> bool:
    size = abs(float(layer.settings.get(_SCALAR, 0))) if layer.type == "BinaryOp" else 0
    return size > FP16_MAX or (0 < size < FP16_SMALLEST_NORMAL and layer.settings.get(_OPERATION) in _SCALING)


def keep_in_fp32(layers: list[Layer], names: Collection[str]) -> list[Layer]:
    """The layers, with fp16 switched off in those that are named.

    ncnn does not cast an fp16 blob back for such a layer, and crashes. It does for a layer that has no fp16 code, so a
    Power of 1 goes before each.
    """
    result, in_fp32_blobs = list[Layer](), set[str]()
    for layer in layers:
        if layer.name in names:
            for position, blob in enumerate(layer.inputs):
                if blob not in in_fp32_blobs:
                    layer.inputs[position] = entry = f"{blob}_fp32_{position}"
                    result.append(Layer("Power", entry, [blob], [entry], {FEATURE_MASK: str(_NO_VULKAN)}))
            layer.settings[FEATURE_MASK] = str(int(layer.settings.get(FEATURE_MASK, 0)) | _NO_FP16 | _NO_VULKAN)
        if layer.name in names or not layer.inputs:
            in_fp32_blobs.update(layer.outputs)
        result.append(layer)
    return result
