"""Slices of like magnitude, such as a detector's pixel boxes or its 0-1 scores."""

from dataclasses import dataclass

import numpy as np

from paritygate.pipeline._support.arrays import Array
from paritygate.pipeline.gate.profile import SPREAD_FLOOR, Profile

GAP = 8.0  # a jump in magnitude this large separates two groups
NEGLIGIBLE = 1e-6  # of the largest value: float32 cannot hold smaller values beside it
MIN_ACTIVE_VALUES = 8  # a group with fewer is a rarely firing unit, not a quantity of its own


@dataclass(frozen=True)
class Group:
    """Some indices along one axis of an output, and the yardstick that they share."""

    axis: int
    indices: Array
    yardstick: float

    def __str__(self) -> str:
        return f"indices {self.indices.min()} to {self.indices.max()} of axis {self.axis}"


def groups_along(profile: Profile, axis: int) -> list[Group]:
    """The indices along `axis`, grouped by magnitude, largest first."""
    others = other_axes(profile.mean, axis)
    counts = profile.counts.sum(others)
    variance, power = (profile.average(values, others) for values in (profile.variance, profile.power))

    def group(indices: Array) -> Group:
        pooled = [np.average(values[indices], weights=counts[indices]) for values in (variance, power)]
        return Group(axis, indices, float(np.sqrt(max(pooled[0], SPREAD_FLOOR**2 * pooled[1]))) or 1.0)

    if not len(seen := np.flatnonzero(counts)):
        return []
    return list(map(group, _by_magnitude(profile, others, seen, power * counts)))


def _by_magnitude(profile: Profile, others: tuple[int, ...], seen: Array, energy: Array) -> list[Array]:
    peak = np.maximum(np.abs(profile.low), np.abs(profile.high)).max(others)
    order = seen[np.argsort(-peak[seen], kind="stable")]
    ranked = peak[order]
    # Probabilities share one scale however small they are, so nothing splits below the first of them.
    unit = np.asarray(profile.between_0_and_1.all(others))[order]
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


def other_axes(array: Array, axis: int) -> tuple[int, ...]:
    return tuple(other for other in range(array.ndim) if other != axis)
