"""Embedding tables in int8. A runtime has at most one scale per table, so each row's scale is looked up too."""

import numpy as np

from paritygate.pipeline._support.arrays import Array

SMALLEST_TABLE = 2**14  # values; a smaller one saves nothing worth a second look-up
NARROWEST_TABLE = 16


def is_worth_int8(table: Array) -> bool:
    is_large = table.ndim == 2 and table.size >= SMALLEST_TABLE and table.shape[1] >= NARROWEST_TABLE
    return is_large and table.dtype == np.float32 and bool(np.isfinite(table).all())


def levels_and_peaks(table: Array) -> tuple[Array, Array]:
    """The table is `levels / 127 * peaks`, with a peak for each row."""
    peaks = np.abs(table).max(1, keepdims=True)
    return np.round(table * (127 / np.where(peaks > 0, peaks, 1))).astype(np.int8), peaks
