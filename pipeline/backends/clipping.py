"""Choosing where to clip an activation, from a histogram of its magnitudes."""

import numpy as np

from paritygate.pipeline._support.arrays import Array

Statistics = dict[str, tuple[Array, float]]  # by tensor: a histogram of its magnitudes, and the largest
CLIPPING = ("percentile", "kl")  # the methods that need a histogram
BINS = 2048
LEVELS = 128
PERCENTILE = 0.99999


def histogram(values: Array, peak: float) -> Array:
    """Of the magnitudes, up to `peak`. Zeros are left out, since they are exact at any scale."""
    counts = np.bincount(
        (np.abs(values).ravel("K") * (BINS / (peak or 1))).astype(np.int32).clip(0, BINS - 1), minlength=BINS
    )
    counts[0] -= values.size - np.count_nonzero(values)
    return counts


def threshold(method: str, histogram: Array, peak: float) -> float:
    """The magnitude at which to clip, by the method `max`, `percentile` or `kl`. The histogram ends at `peak`."""
    if not histogram.any() or method == "max":
        return peak
    if method == "percentile":
        bins = int(np.searchsorted(np.cumsum(histogram), PERCENTILE * histogram.sum())) + 1
    else:
        bins = min(range(LEVELS, BINS + 1, 8), key=lambda kept: _divergence(histogram, kept))
    return peak * min(bins, BINS) / BINS


def _divergence(histogram: Array, kept: int) -> float:
    """The Kullback-Leibler divergence from the distribution, clipped to `kept` bins, to its 128-level version."""
    inside = histogram[:kept].astype(np.float64)
    clipped = inside.copy()
    clipped[-1] += histogram[kept:].sum()
    level, used = np.arange(kept) * LEVELS // kept, clipped > 0
    coarse = (np.bincount(level, inside) / np.maximum(np.bincount(level, used), 1))[level]
    actual, modelled = clipped[used] / clipped.sum(), coarse[used] / max(coarse[used].sum(), 1e-12)
    return float(np.sum(actual * np.log(actual / np.maximum(modelled, 1e-12))))
