"""Equalising the ranges of a layer's input channels, by moving a factor for each into the weights.

A channel with a far wider range than the others leaves them few levels. Scaling it down, and its weights up, changes
nothing in float. That is SmoothQuant between a norm and a product, and channel equalisation between convolutions.
"""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from paritygate.pipeline._support.arrays import FP16_MAX, Array
from paritygate.pipeline.backends.int8 import Kernels
from paritygate.pipeline.quantize.products import Product
from paritygate.pipeline.quantize.statistics import Statistics, merged_range

STRENGTHS = (0.25, 0.5, 0.65, 0.8)
NEGLIGIBLE_NOISE = 0.006  # less noise than this is not worth a pass over the input
MAX_NOISE_RATIO = 0.8  # an equalisation is used only if it cuts the noise to this share
_MAX_GAIN_RATIO = 100  # the ratio of two gains; fp16 must hold them, and the scaled values
_MARGIN_POWER = 0.75  # ranges are widened by the overshoot between the set's halves, to this power
_WEIGHT_NOISE_LEFT = 0.5  # the share of the weights' rounding noise that is left after `rounded_levels`
_MIN_ROW_PEAK, _SMALL_ROW_SHARE = 4 * 127 / FP16_MAX, 0.05  # this share of rows may peak below it
_AMPLIFIED_PEAK = 256


@dataclass(frozen=True)
class Scaling:
    """The input becomes `x * gain - shift`, and lies within `span`. `noises` holds each product's expected error."""

    gain: Array | None
    shift: float
    span: tuple[float, float]
    noises: list[float]


def weight_steps(grouped: Array) -> Array:
    """The int8 step of each output channel, as groups × outputs × 1."""
    return np.maximum(np.abs(grouped).max(2, keepdims=True), 1e-20) / 127


def is_dynamic(product: Product, kernels: Kernels) -> bool:
    """Whether the runtime finds the range of this product's input as it runs."""
    covered = {"none": False, "products": not product.kernel, "pointwise": product.is_pointwise, "all": True}
    return covered[kernels.dynamic]


def best_scaling(products: Sequence[Product], observed: Sequence[Statistics], kernels: Kernels) -> Scaling:
    """The least noisy equalisation for products that share an input, or none if that is nearly as good."""
    scaling = _least_noisy(products, observed, kernels)
    return _amplified(scaling, products[0], observed[0]) if kernels.scales_in_fp16 else scaling


def _amplified(scaling: Scaling, product: Product, stats: Statistics) -> Scaling:
    """Multiplies the gain by a power of two, if many input rows are so small that their fp16 scale would overflow."""
    gain = np.ones(merged_range(stats.inputs).shape[1], np.float32) if scaling.gain is None else scaling.gain
    peaks = np.abs(np.concatenate(stats.patches) * product.by_column(gain).ravel()).max(1)
    if not peaks.any() or np.quantile(peaks[peaks > 0], _SMALL_ROW_SHARE) > _MIN_ROW_PEAK:
        return scaling
    factor = min(_AMPLIFIED_PEAK / max(map(abs, scaling.span)), FP16_MAX / 2 / gain.max())
    if (factor := 2.0 ** math.floor(math.log2(factor))) < 2:
        return scaling
    return replace(scaling, gain=gain * np.float32(factor), span=(scaling.span[0] * factor, scaling.span[1] * factor))


def _least_noisy(products: Sequence[Product], observed: Sequence[Statistics], kernels: Kernels) -> Scaling:
    models = [_NoiseModel(product, stats, kernels) for product, stats in zip(products, observed, strict=True)]
    may_shift = not kernels.zero_points and not any(one.is_padded or is_dynamic(one, kernels) for one in products)
    weights = np.max([_channel_peaks(product) for product in products], 0)

    def tried(strength: float, shifts: bool) -> Scaling:
        gain, (low, high) = _gain_and_span(observed[0].inputs, weights, strength)
        step = ((high - low) / 254 if shifts or kernels.zero_points else max(high, -low) / 127) or 1.0
        shift = round((high + low) / 2 / step) * step if shifts else 0.0  # in whole steps, so that zero stays exact
        noises = [model.noise(gain, step) for model in models]
        return Scaling(gain if strength or shifts else None, shift, (low - shift, high - shift), noises)

    plain = tried(0, False)
    if not max(plain.noises) > NEGLIGIBLE_NOISE:
        return plain
    best = min((tried(strength, may_shift) for strength in (0, *STRENGTHS)), key=_total)
    return best if _total(best) < MAX_NOISE_RATIO * _total(plain) else plain


def output_scaling(stats: Statistics) -> tuple[Array, tuple[float, float]]:
    """The gain of each output channel that leaves the least noise in their own units, and their range with it."""
    peaks = np.abs(merged_range(stats.outputs)).max(0)
    sizes = np.maximum(peaks, peaks.max() / _MAX_GAIN_RATIO**2) + 1e-30
    options = (
        _gain_and_span(stats.outputs, np.ones_like(peaks), strength, _MAX_GAIN_RATIO**2) for strength in (0, *STRENGTHS)
    )
    # Boxes in pixels beside scores count alike, as do the channels of a hidden layer, which are of one size.
    return min(options, key=lambda one: (one[1][1] - one[1][0]) * float(np.mean(1 / (one[0] * sizes))))


def _gain_and_span(
    halves: Mapping[int, Array], weights: Array, strength: float, max_ratio: float = _MAX_GAIN_RATIO
) -> tuple[Array, tuple[float, float]]:
    """Each channel's gain, and the range of all with it.

    Other data will pass that range, and the more so the more closely the gains fit these samples. So it is widened by
    as much as each half of the set passes the range that the other half gives.
    """

    def gain_from(ranges: Array) -> Array:
        peaks = np.abs(ranges).max(0)
        if not strength or not peaks.any():
            return np.ones(len(peaks), np.float32)
        gain = (weights + 1e-6) ** (1 - strength) / (peaks + 1e-6 * peaks.max()) ** strength
        return (np.minimum(gain / gain.min(), max_ratio) / max_ratio**0.25).astype(np.float32)

    def overshoot(fitted: Array, other: Array) -> float:
        gain = gain_from(fitted)
        return max(float(np.abs(other * gain).max()) / (float(np.abs(fitted * gain).max()) or math.inf), 1.0)

    margin = (
        max((overshoot(*pair) for pair in itertools.permutations(halves.values(), 2)), default=1.0) ** _MARGIN_POWER
    )
    gain = gain_from(ranges := merged_range(halves))
    return gain, (min(float((ranges * gain).min()), 0) * margin, max(float((ranges * gain).max()), 0) * margin)


def _total(scaling: Scaling) -> float:
    return float(np.linalg.norm(scaling.noises))


def _channel_peaks(product: Product) -> Array:
    """Each input channel's largest weight, as a share of its output channel's largest."""
    magnitudes = np.abs(product.by_group())
    return (magnitudes / (magnitudes.max(2, keepdims=True) + 1e-30)).max(1).reshape(-1, product.taps).max(1)


class _NoiseModel:
    """Estimates the error that int8 adds to one product, on a few patches of its input."""

    def __init__(self, product: Product, stats: Statistics, kernels: Kernels) -> None:
        self._product, self._kernels, self._weights = product, kernels, product.by_group()
        patches = np.concatenate(stats.patches)
        self._patches = patches.reshape(len(patches), product.groups, -1).transpose(1, 0, 2)
        self._variances = self._patches.var(1, keepdims=True)
        outputs = self._patches @ self._weights.transpose(0, 2, 1)
        # Each output channel counts on its own scale, since a later layer may amplify a small one.
        spreads = np.maximum(outputs.var(1), 1e-4 * np.square(outputs).mean(1))
        self._weights = self._weights / np.sqrt(spreads + 1e-8 * spreads.mean() + 1e-30)[..., None]
        self._column_power = np.square(self._weights).sum(1, keepdims=True)

    def noise(self, gain: Array, step: float) -> float:
        product = self._product
        by_column = product.by_column(gain)
        scaled = self._patches * by_column
        if product.is_pointwise and is_dynamic(product, self._kernels):
            step = np.abs(scaled).max(2, keepdims=True) / 127 + 1e-30
        lost = np.square(np.round(scaled / step) * step - scaled).mean(1, keepdims=True)
        of_inputs = (lost * self._column_power / by_column**2).sum()
        steps = weight_steps(self._weights / by_column)
        of_weights = (np.square(steps).sum(1) / 12 * (self._variances * by_column**2).sum(2)).sum()
        return float(np.sqrt((of_inputs + _WEIGHT_NOISE_LEFT * of_weights) / len(product.rows)))
