"""One sample of one output, from the reference and from a candidate, as the checks take it."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from paritygate.pipeline._support.arrays import Array, Arrays
from paritygate.pipeline.gate.groups import Group, other_axes
from paritygate.pipeline.gate.profile import SIGMOID_NOISE, Profile

LARGEST = 1e30  # stands in for an infinity, so that every figure is a number
EMPTY_BELOW = 0.3  # a sample shorter than this share of the set's typical length has no meaningful direction
FEWEST_VALUES = 8  # nor has one with fewer values: the cosine of two numbers is their sign


@dataclass
class Pair:
    """`got` has its rows in the reference's order, and the reference's own value wherever `compared` is false."""

    index: int
    label: str
    profile: Profile
    expected: Array
    got: Array
    compared: Array | None = None  # None for everywhere; false on matched sentinels and on rows that tie at a cut-off
    siblings: tuple[Arrays, Arrays] = field(default_factory=lambda: ({}, {}))  # every output of the two sides
    own_shape: tuple[int, ...] = ()  # before a short output was repeated up to the longest
    own_timing: Array | None = None  # `got` before CTC's timing was set aside
    unmatched: float = 0.0  # the squared error of the rows or steps that were lost or added, on the yardstick
    leads: Array | None = None  # of class numbers, how far the reference's scores were from a tie, if that is known
    _slice_errors: dict[int, Array] = field(default_factory=dict)

    @cached_property
    def count(self) -> int:
        return self.expected.size if self.compared is None else int(np.count_nonzero(self.compared))

    def unrepeated(self) -> tuple[Array, Array]:
        own = tuple(map(slice, self.own_shape))
        return self.expected[own], self.got[own]

    def mean(self, values: Array) -> float:
        """Over the compared elements, of values that are zero elsewhere."""
        return float(values.sum() / max(self.count, 1))

    def slice_counts(self, axis: int) -> Array:
        """How many elements are compared at each index along an axis."""
        if self.compared is None:
            return np.full(self.expected.shape[axis], self.expected.size // self.expected.shape[axis])
        return self.compared.sum(other_axes(self.compared, axis))

    def _ordinary(self, values: Array) -> Array:
        if self.profile.sentinels:
            values = np.where(self.profile.sentinels.at(self.expected), 0, values)
        return values if self.compared is None else np.where(self.compared, values, 0)

    @cached_property
    def reference(self) -> Array:
        """The reference's values, with zero for a sentinel and for whatever is not compared."""
        return self._ordinary(self.expected.astype(np.float64))

    @cached_property
    def deviation(self) -> Array:
        """The same, less each element's mean across the samples."""
        return self._ordinary(self.reference - self.profile.mean)

    @cached_property
    def error(self) -> Array:
        """The candidate's values less the reference's, beyond a sigmoid's noise or an integer's rounding."""
        with np.errstate(invalid="ignore"):
            error = np.subtract(self.got, self.expected, dtype=np.float64)
        if self.profile.sentinels:
            error = np.nan_to_num(error).clip(-LARGEST, LARGEST)
        if self.expected.dtype.kind != "f":
            error -= error.clip(-1, 1)
        elif self.profile.between_0_and_1.any():
            error -= error.clip(-SIGMOID_NOISE, SIGMOID_NOISE) * self.profile.between_0_and_1
        return error if self.compared is None else np.where(self.compared, error, 0)

    @cached_property
    def squared_error(self) -> Array:
        return self.error * self.error

    @cached_property
    def rms_error(self) -> float:
        return (self.mean(self.squared_error) + self.unmatched * self.profile.yardstick**2) ** 0.5

    @cached_property
    def size(self) -> float:
        """The RMS of the reference's values."""
        return self.mean(self.reference * self.reference) ** 0.5

    @cached_property
    def sample_error(self) -> float:
        """The error on the set's yardstick. A sample far from the others is allowed noise in proportion."""
        return self.rms_error / max(self.profile.yardstick, self.mean(self.deviation * self.deviation) ** 0.5)

    @cached_property
    def cosine(self) -> float:
        """The plain cosine, but that a sample with no direction is padded, on both sides alike, at the set's scale."""
        own, along = self.size**2, self.mean(self.reference * self.error)
        own += max((EMPTY_BELOW * self.profile.scale) ** 2 - own, 0.0) if self.profile.scale else 1.0
        own += self.profile.scale**2 * max(FEWEST_VALUES / max(self.count, 1) - 1, 0)
        lengths = (own * max(own + 2 * along + self.rms_error**2, 0)) ** 0.5
        return max(min((own + along) / lengths, 1.0), -1.0) if lengths else 0.0

    def slice_errors(self, axis: int) -> Array:
        """The sum of squared errors at each index along an axis."""
        if axis not in self._slice_errors:
            self._slice_errors[axis] = self.squared_error.sum(other_axes(self.error, axis))
        return self._slice_errors[axis]

    def group_error(self, group: Group) -> float:
        """As `sample_error`, for one group of slices."""
        count = max(self.slice_counts(group.axis)[group.indices].sum(), 1)
        distance = np.square(self.deviation.take(group.indices, group.axis)).sum() / count
        squared = self.slice_errors(group.axis)[group.indices].sum() / count
        return float(np.sqrt(squared / max(group.yardstick**2, distance)))
