"""fp16 weights. pnnx 20261020's own `fp16=1` zeroes every weight below 6.1e-5, so they are rounded here."""

import numpy as np

from paritygate.pipeline.backends.ncnn.formats import Layer
from paritygate.pipeline.backends.ncnn.fp32_layers import is_kept, survives_fp16

NAME = "round_fp16_weights"


def round_weights(layers: list[Layer]) -> None:
    """Stores each weight as fp16, in place, but for those of layers that are kept in fp32."""
    for layer in (layer for layer in layers if not is_kept(layer)):
        for weight in layer.weights:
            # Weights that fp16 cannot hold, such as a mask's constant, stay float32: the format allows a mix.
            if weight.tagged and weight.values.dtype == np.float32 and survives_fp16(weight.values):
                weight.values = weight.values.astype(np.float16)


def bytes_not_saved(layers: list[Layer]) -> int:
    """How much less the weights of the layers that are kept in fp32 would take in fp16."""
    weights = (one for layer in layers if is_kept(layer) for one in layer.weights if one.tagged)
    return sum(one.values.nbytes // 2 for one in weights if one.values.dtype == np.float32)
