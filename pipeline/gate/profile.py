"""The yardsticks that errors are measured with. They come from the reference alone."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from paritygate.pipeline.arrays import Array, rms

# Rounding noise follows an output's size, not its spread. Where the spread is under this share of the size, the
# share is the yardstick; `max_variation_error` still holds such an output to its true spread.
SPREAD_FLOOR = 0.1
# Below this share of its size, an output's variation is float32 rounding and not a response to the input.
CONSTANT_BELOW = 1e-5


@dataclass(frozen=True)
class Profile:
    """Per element of one output, across the samples."""

    count: int
    mean: Array
    variance: Array
    low: Array
    high: Array
    discrete: bool

    @classmethod
    def of(cls, samples: Sequence[Array]) -> "Profile":
        first = samples[0]
        origin = first.astype(np.float64)  # sums around the first sample do not lose a small spread
        total, squares = np.zeros_like(origin), np.zeros_like(origin)
        low, high = origin, origin
        for sample in samples:
            shifted = sample - origin
            total += shifted
            squares += shifted * shifted
            low, high = np.minimum(low, sample), np.maximum(high, sample)
        offset = total / len(samples)
        variance = np.maximum(squares / len(samples) - offset * offset, 0)
        return cls(len(samples), origin + offset, variance, low, high, first.dtype.kind in "iub")

    @property
    def spread(self) -> float:
        return rms(np.sqrt(self.variance))

    @property
    def scale(self) -> float:
        return float(np.hypot(self.spread, rms(self.mean)))

    @property
    def constant(self) -> bool:
        return self.spread <= CONSTANT_BELOW * self.scale

    @property
    def yardstick(self) -> float:
        return max(self.spread, SPREAD_FLOOR * self.scale) or 1.0

    @property
    def probabilities(self) -> bool:
        return bool(self.low.size and self.low.min() >= 0 and self.high.max() <= 1 + 1e-6)
