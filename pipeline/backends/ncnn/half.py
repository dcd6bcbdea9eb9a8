"""fp16 weights. pnnx 20261020's own `fp16=1` zeroes every weight below 6.1e-5, so they are rounded here."""

import numpy as np

from paritygate.pipeline._support.arrays import FP16_MAX
from paritygate.pipeline.backends.ncnn.formats import Layer
from paritygate.pipeline.backends.ncnn.fp32_layers import is_kept

NAME = "round_fp16_weights"


def round_weights(layers: list[Layer]) -> None:
    """Stores each weight as fp16, in place, but for those of layers that are kept in fp32."""
    for layer in (layer for layer in layers if not is_kept(layer)):
        for weight in layer.weights:
            # A weight beyond fp16's range, such as a mask's constant, stays float32: the format allows a mix.
            if weight.tagged and weight.values.dtype == np.float32 and np.abs(weight.values).max(initial=0) <= FP16_MAX:
                weight.values = weight.values.astype(np.float16)
