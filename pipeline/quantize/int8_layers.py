"""Computing each layer's int8 weights and ranges from its calibration statistics."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from paritygate.pipeline.backends.fingerprints import fingerprint, signed_peaks
from paritygate.pipeline.backends.int8 import Int8Layer, Kernels
from paritygate.pipeline.quantize.equalization import Scaling, best_scaling, is_dynamic, output_scaling, weight_steps
from paritygate.pipeline.quantize.products import Product
from paritygate.pipeline.quantize.rounding import rounded_levels
from paritygate.pipeline.quantize.statistics import Statistics, merged_range


def grouped_by_input(
    products: Sequence[Product], observed: Mapping[str, Statistics], kernels: Kernels
) -> list[list[Product]]:
    """The products that can become int8, grouped by their input. In int8 a depthwise one only loses accuracy."""
    siblings = defaultdict(list)
    for product in products:
        seen = observed[product.name]
        if (
            (product.groups == 1 or (kernels.groups and not product.is_depthwise))
            and seen.count
            and np.isfinite(seen.mean).all()
            and np.isfinite(merged_range(seen.inputs)).all()
        ):
            siblings[product.source].append(product)
    return list(siblings.values())


def int8_layers(products: Sequence[Product], observed: Mapping[str, Statistics], kernels: Kernels) -> list[Int8Layer]:
    """The int8 form of each of these products, which share their input."""
    seen = [observed[product.name] for product in products]
    scaling = best_scaling(products, seen, kernels)
    return [_layer(*one, scaling, kernels) for one in zip(products, seen, scaling.noises, strict=True)]


def _layer(product: Product, seen: Statistics, noise: float, scaling: Scaling, kernels: Kernels) -> Int8Layer:
    mean = seen.mean.reshape(product.groups, 1, -1)
    gain = np.ones(mean.shape, np.float32) if scaling.gain is None else product.by_column(scaling.gain)
    weights = product.by_group() / gain
    steps = weight_steps(weights).astype(np.float32)
    covariances, start = [], 0
    for moment in seen.moments:
        own = slice(start, start := start + len(moment))
        centred = moment / np.float64(seen.count) - np.outer(mean[0, 0, own], mean[0, 0, own])
        covariances.append(centred * np.outer(gain[0, 0, own], gain[0, 0, own]))
    levels = rounded_levels((weights / steps).reshape(product.rows.shape), covariances)
    kept = product.by_group(levels) * steps
    # The mean of what rounding has lost, and all that the shift has taken away.
    correction = ((weights - kept) * (mean * gain)).sum(2) + scaling.shift * kept.sum(2, dtype=np.float64)
    output_gain, output_range = output_scaling(seen) if kernels.rounds_outputs else (np.ones(1, np.float32), (0.0, 0.0))
    return Int8Layer(
        node=product.name,
        fingerprint=fingerprint(product.rows),
        peaks=signed_peaks(product.rows),
        levels=levels,
        steps=steps.ravel(),
        correction=correction.ravel().astype(np.float32),
        gain=scaling.gain,
        shift=scaling.shift,
        input_range=scaling.span,
        is_dynamic=is_dynamic(product, kernels),
        output_gain=output_gain,
        output_range=output_range,
        noise=noise,
    )
