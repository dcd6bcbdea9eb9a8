"""One sample from the reference and from a candidate, as the checks take it."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from paritygate.pipeline._support.arrays import Array, Arrays
from paritygate.pipeline.gate.allowances import Forgiven, forgive
from paritygate.pipeline.gate.allowances.base import Errors
from paritygate.pipeline.gate.groups import Group, other_axes
from paritygate.pipeline.gate.profile import Profile
from paritygate.pipeline.gate.subject import Subject

LARGEST = 1e30  # stands in for an infinity, so that every figure is a number
EMPTY_BELOW = 0.3  # a sample shorter than this share of the set's typical length has no meaningful direction
FEWEST_VALUES = 8  # nor has one with fewer values: the cosine of two numbers is their sign


@dataclass
class Aligned:
    """All outputs of one sample, in the shapes that the checks take. Each dict is by output.

    `got` holds the candidate's own values, with each row or step in its partner's place, and zero where there is none.
    """

    expected: Arrays
    got: Arrays
    originals: tuple[Arrays, Arrays]  # both sides as they were given
    compared: Arrays  # false where a value has no partner, is a sentinel or is forgiven; absent if true everywhere
    unpaired_error: dict[str, float] = field(default_factory=dict)  # of lost and added rows or steps, squared
    changed_ids: Arrays = field(default_factory=dict)  # the places that count as changed for ids that came or went
    forgiven: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))  # by allowance

    def leave_out(self, name: str, places: Array) -> None:
        self.compared[name] = self.compared.get(name, np.True_) & ~places


@dataclass
class Pair:
    """One subject's share of a sample. Its figures are taken only where `compared` is true."""

    index: int
    label: str
    subject: Subject
    sample: Aligned
    expected: Array
    got: Array
    compared: Array | None = None  # None for everywhere
    leads: Array | None = None  # of class numbers, how far the reference's scores were from a tie, if that is known
    _slice_errors: dict[int, Array] = field(default_factory=dict)

    @property
    def profile(self) -> Profile:
        return self.subject.profile

    @cached_property
    def count(self) -> int:
        return self.expected.size if self.compared is None else int(np.count_nonzero(self.compared))

    @property
    def originals(self) -> tuple[Array, Array]:
        """Both sides in their own order and at their own lengths, if the subject is a whole output."""
        if self.subject.name not in self.sample.expected:
            return self.expected, self.got
        expected, got = (np.atleast_1d(side[self.subject.name]) for side in self.sample.originals)
        return expected, got

    @property
    def forgiven(self) -> Counter[str]:
        """By allowance, the differences that were forgiven in its values, rows and steps."""
        in_values = Counter[str]() if self.subject.discrete else self._errors.counts
        return self.sample.forgiven[self.subject.name] + in_values

    @cached_property
    def changed(self) -> Array:
        """Where class numbers or ids differ."""
        changed = (self.expected != self.got) | self.sample.changed_ids.get(self.subject.name, False)
        return changed if self.compared is None else changed & self.compared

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
    def _errors(self) -> Forgiven:
        with np.errstate(invalid="ignore"):
            error = np.subtract(self.got, self.expected, dtype=np.float64)
        if self.profile.sentinels:
            error = np.nan_to_num(error).clip(-LARGEST, LARGEST)
        error = error if self.compared is None else np.where(self.compared, error, 0)
        return forgive(Errors(error, self.expected, self.subject))

    @property
    def error(self) -> Array:
        """The candidate's values less the reference's, without the part that is forgiven."""
        return self._errors.left

    @cached_property
    def squared_error(self) -> Array:
        return self.error * self.error

    @cached_property
    def rms_error(self) -> float:
        unpaired = self.sample.unpaired_error.get(self.subject.name, 0.0)
        return (self.mean(self.squared_error) + unpaired * self.profile.yardstick**2) ** 0.5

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
