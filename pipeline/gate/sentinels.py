"""Masks and other huge constants in an output, such as -1e9 on a banned token or 1000 on a depth map's sky.

They would set every yardstick, and hide any fault in the values beside them. So they are matched as such and then left
out. One that does not match stays in, as the large error that it is.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from paritygate.pipeline._support.arrays import FP16_MAX, Array

SMALLEST = 8.0  # below this a repeated value is more likely a saturated activation
GAP = 4.0  # a sentinel is at least this many times every ordinary value
MAX_LEVELS = 12  # a mask that is added to logits, and not written over them, spreads over a few
MASK_BELOW = -9900.0  # converters clip a mask to about -1e4, and to a softmax anything lower is the same
_LEVEL_BITS = 16  # a level is a float32 without these last bits: values within 1% of each other


@dataclass(frozen=True)
class Sentinels:
    """Every value of at least `bound` in magnitude is a sentinel. `levels` are those that the reference has."""

    bound: float
    levels: Array

    def at(self, sample: Array) -> Array:
        return np.abs(sample) >= self.bound


def find_sentinels(samples: Sequence[Array], low: Array, high: Array) -> Sentinels | None:
    """The sentinels of one output, given each element's least and greatest value across the samples."""
    peaks, varying = np.maximum(np.abs(low), np.abs(high)), low != high
    if peaks.max() < SMALLEST:
        return None
    counts = np.zeros(1 << _LEVEL_BITS, np.int64)
    for sample in samples:
        large = sample[varying & (np.abs(sample) >= SMALLEST / GAP)].astype(np.float32)
        counts += np.bincount(large.view(np.uint32) >> _LEVEL_BITS, minlength=len(counts))
    codes = np.flatnonzero(counts)
    codes = codes[np.argsort(-(codes & 0x7FFF), kind="stable")]  # by magnitude, largest first
    levels = (codes << _LEVEL_BITS).astype(np.uint32).view(np.float32).astype(np.float64)
    sizes = np.append(np.abs(levels), 0)
    ordinary, found = sizes[0], 0
    for count in range(1, min(len(levels), MAX_LEVELS) + 1):
        certain = np.all((levels[:count] > FP16_MAX) | (levels[:count] <= MASK_BELOW))
        apart = sizes[count - 1] >= max(GAP * sizes[count], SMALLEST)
        repeated = counts[codes[:count]].sum() >= 2 * count
        if apart and (certain or (repeated and _varies_below(samples, varying, sizes[count - 1]))):
            ordinary, found = sizes[count], count
    bound = max(min(GAP * 1.01 * ordinary, sizes[found - 1] if found else np.inf), SMALLEST)
    return Sentinels(float(bound), levels[:found]) if peaks.max() >= bound else None


def _varies_below(samples: Sequence[Array], varying: Array, bound: float) -> bool:
    """Whether there is anything to hide. In an output of 0 and 255 there is not."""
    return any(len(np.unique(sample[varying & (np.abs(sample) < bound)])) > 1 for sample in samples)


def are_alike(expected: Array, got: Array, tolerance: float) -> Array:
    """Whether two sentinels are the same, as far as a lower precision can hold them."""
    overflowed = (expected >= FP16_MAX) & ((got == FP16_MAX) | (got == np.inf))
    close = np.isclose(got, expected, rtol=tolerance, atol=0)
    return close | overflowed | ((expected <= MASK_BELOW) & (got <= MASK_BELOW))
