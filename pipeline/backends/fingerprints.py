"""Recognising a layer's weights after a converter has renamed it, and fused a factor into each output channel."""

import numpy as np

from paritygate.pipeline._support.arrays import Array

_VALUES = 6


def signed_peaks(rows: Array) -> Array:
    """The value of the largest magnitude in each row, or 1 for a row of zeros."""
    peaks = np.take_along_axis(rows, np.abs(rows).argmax(1)[:, None], 1)[:, 0].astype(np.float64)
    return np.where(np.abs(peaks) > 1e-30, peaks, 1)


def fingerprint(rows: Array) -> Array:
    """A few weights of each row, as shares of the row's largest."""
    return np.abs(rows[:, np.random.default_rng(0).integers(0, rows.shape[1], _VALUES)] / signed_peaks(rows)[:, None])
