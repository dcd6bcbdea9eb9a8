"""Error per channel or column, so that large values cannot hide dead small ones.

A slice cannot simply be held to its own spread: a tag that never fires, or an embedding dimension that is nearly
always zero, would fail on harmless noise. So slices of like magnitude form a group, such as a detector's pixel boxes
or its 0-1 scores, and the group's spread is the least that a slice in it is measured with.
"""

from collections.abc import Iterator

import numpy as np

from paritygate.pipeline.arrays import Array
from paritygate.pipeline.gate.profile import SPREAD_FLOOR, Profile

GAP = 8.0  # a jump in magnitude this large separates two groups
NEGLIGIBLE = 1e-6  # of the largest value: float32 cannot hold smaller values beside it
MIN_ACTIVE_VALUES = 8  # a group with fewer is a rarely firing unit, not a quantity of its own


def magnitude_groups(profile: Profile, axis: int) -> list[Array]:
    """The indices along `axis`, grouped by magnitude, largest first."""
    others = _other_axes(profile.mean, axis)
    low, high = profile.low.min(others), profile.high.max(others)
    peak = np.maximum(np.abs(low), np.abs(high))
    energy = (profile.variance + profile.mean**2).sum(others) * profile.count
    order = np.argsort(-peak, kind="stable")
    ranked = peak[order]
    # Probabilities share one scale however small they are, so nothing splits below the first of them.
    unit = ((low >= 0) & (high <= 1 + 1e-6))[order]
    only_unit_from_here = np.logical_and.accumulate(unit[::-1])[::-1]
    splits = np.flatnonzero((ranked[:-1] > GAP * ranked[1:]) & ~only_unit_from_here[:-1]) + 1
    groups: list[Array] = []
    for group in np.split(order, splits):
        top = peak[group[0]]
        if groups and (top <= NEGLIGIBLE * ranked[0] or energy[group].sum() < MIN_ACTIVE_VALUES * top**2 / 4):
            groups[-1] = np.concatenate([groups[-1], group])
        else:
            groups.append(group)
    return groups


class SliceErrors:
    def __init__(self, profile: Profile, one_scale: bool) -> None:
        self._profile, self._one_scale = profile, one_scale
        shape = profile.mean.shape
        self._totals = {axis: np.zeros(length) for axis, length in enumerate(shape) if length > 1}
        self._largest = {axis: np.zeros_like(total) for axis, total in self._totals.items()}
        self._count = 0

    def add(self, squared_error: Array) -> None:
        self._count += 1
        for axis, total in self._totals.items():
            per_slice = squared_error.mean(_other_axes(squared_error, axis))
            total += per_slice
            np.maximum(self._largest[axis], per_slice, out=self._largest[axis])

    def worst(self) -> tuple[float, str | None]:
        return max(self._candidates(), default=(0.0, None), key=lambda found: found[0])

    def _candidates(self) -> Iterator[tuple[float, str | None]]:
        profile = self._profile
        for axis, total in self._totals.items():
            others = _other_axes(profile.mean, axis)
            variance = profile.variance.mean(others)
            power = variance + (profile.mean**2).mean(others)
            # One odd value would decide a short slice, so its worst sample is left to `max_sample_error`.
            trimmed = np.maximum(total - self._largest[axis], 0) / max(self._count - 1, 1)
            for group in [np.arange(len(total))] if self._one_scale else magnitude_groups(profile, axis):
                pooled = max(variance[group].mean(), SPREAD_FLOOR**2 * power[group].mean()) or 1.0
                own = np.maximum(variance[group], SPREAD_FLOOR**2 * power[group])
                errors = np.sqrt(trimmed[group] / np.maximum(own, pooled))
                yield float(errors.max()), f"index {group[errors.argmax()]} of axis {axis}"
                whole = np.sqrt(total[group].mean() / self._count / pooled)
                yield float(whole), f"indices {group.min()} to {group.max()} of axis {axis}"


def _other_axes(array: Array, axis: int) -> tuple[int, ...]:
    return tuple(other for other in range(array.ndim) if other != axis)
