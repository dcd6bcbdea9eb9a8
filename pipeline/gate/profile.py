"""The yardsticks that errors are measured with. They come from the reference alone."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from paritygate.pipeline._support.arrays import Array
from paritygate.pipeline.gate.sentinels import Sentinels, find_sentinels

# Rounding noise follows an output's size, not its spread. Where the spread is under this share of the size, the
# share is the yardstick; `max_variation_error` still holds such an output to its true spread.
SPREAD_FLOOR = 0.1
# Below this share of its size, an output's variation is float32 rounding and not a response to the input.
CONSTANT_BELOW = 1e-5
# Runtimes compute a sigmoid around 0.5, so even in float32 a score near zero is off by up to this much.
SIGMOID_NOISE = 2e-7


@dataclass(frozen=True)
class Profile:
    """Statistics of one output, per element and across the samples, without its sentinels."""

    samples: int
    counts: Array  # the samples in which the element is no sentinel
    mean: Array
    variance: Array
    low: Array
    high: Array
    whole: Array  # the element is a whole number in every sample
    sentinels: Sentinels | None = None

    @classmethod
    def of(cls, samples: Sequence[Array]) -> "Profile":
        with np.errstate(invalid="ignore", over="ignore"):  # an infinity becomes a sentinel
            plain = cls._without(samples, None)
            is_float = samples[0].dtype.kind == "f" and plain.mean.size
            sentinels = find_sentinels(samples, plain.low, plain.high) if is_float else None
            return cls._without(samples, sentinels) if sentinels else plain

    @classmethod
    def _without(cls, samples: Sequence[Array], sentinels: Sentinels | None) -> "Profile":
        shape = samples[0].shape
        counts, mean, squares = np.zeros(shape, np.int32), np.zeros(shape), np.zeros(shape)
        low, high, whole = np.full(shape, np.inf), np.full(shape, -np.inf), np.ones(shape, bool)
        for sample in samples:
            seen = ~sentinels.at(sample) if sentinels else True
            values = np.where(seen, sample, mean) if sentinels else sample.astype(np.float64)
            counts += seen
            step = values - mean  # Welford's update, which does not lose a small spread
            mean += step / np.maximum(counts, 1)
            squares += step * (values - mean)
            np.minimum(low, values, out=low, where=seen)
            np.maximum(high, values, out=high, where=seen)
            if whole.any():
                whole &= sample == np.round(values)
        low, high = np.where(counts, low, 0), np.where(counts, high, 0)
        return cls(len(samples), counts, mean, squares / np.maximum(counts, 1), low, high, whole, sentinels)

    def only(self, kept: Array) -> "Profile":
        """The same with every other element left out."""
        fields = "counts", "mean", "variance", "low", "high"
        return replace(self, **{name: getattr(self, name) * kept for name in fields})

    @cached_property
    def power(self) -> Array:
        """Each element's mean square."""
        return self.variance + self.mean**2

    def average(self, values: Array, axes: tuple[int, ...] | None = None) -> Array:
        """The mean of a per-element statistic over `axes`, each element counting as often as it was seen."""
        return np.sum(values * self.counts, axes) / np.maximum(np.sum(self.counts, axes), 1)

    @cached_property
    def spread(self) -> float:
        return float(np.sqrt(self.average(self.variance)))

    @cached_property
    def scale(self) -> float:
        return float(np.sqrt(self.average(self.power)))

    @property
    def constant(self) -> bool:
        mask_moves = np.any((self.counts > 0) & (self.counts < self.samples))
        return self.spread <= CONSTANT_BELOW * self.scale and not mask_moves

    @property
    def yardstick(self) -> float:
        return max(self.spread, SPREAD_FLOOR * self.scale) or 1.0

    @cached_property
    def between_0_and_1(self) -> Array:
        return (self.low >= 0) & (self.high <= 1 + 1e-6)

    @cached_property
    def probabilities(self) -> bool:
        return bool(self.between_0_and_1.all())

    @property
    def faint(self) -> bool:
        """Whether every value lies within a sigmoid's noise of zero."""
        return self.probabilities and 0 < self.high.max() <= SIGMOID_NOISE
