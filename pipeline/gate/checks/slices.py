"""Error per channel or column, so that large values cannot hide dead small ones.

A slice cannot simply be held to its own spread: a tag that never fires, or an embedding dimension that is nearly
always zero, would fail on harmless noise. So the yardstick of its group is the least that a slice is measured with.
"""

from collections.abc import Iterator

import numpy as np

from paritygate.pipeline.gate.checks.base import Check, Figure
from paritygate.pipeline.gate.decisions.base import Decision
from paritygate.pipeline.gate.groups import other_axes
from paritygate.pipeline.gate.pair import Pair
from paritygate.pipeline.gate.profile import SPREAD_FLOOR
from paritygate.pipeline.gate.statistics import SMALLEST_GROUP, undiluted
from paritygate.pipeline.gate.subject import Subject


class SliceError(Check):
    """The worst error of any slice, or any group of slices, along any axis."""

    name = "max_slice_error"

    def __init__(self, subject: Subject, decision: Decision | None) -> None:
        super().__init__(subject, decision)
        # By axis and index: the sum of the samples' mean squared errors, the largest of them, and their number.
        self._sums = {axis: np.zeros((3, self.profile.mean.shape[axis])) for axis in subject.groups}
        self._labels: list[str] = []
        self._by_quantity: list[list[float]] = []

    def add(self, pair: Pair) -> None:
        for axis, (total, largest, samples) in self._sums.items():
            counts = pair.slice_counts(axis)
            squared = pair.slice_errors(axis) / np.maximum(counts, 1)
            total += squared
            samples += counts > 0
            np.maximum(largest, squared, out=largest)
        self._labels.append(pair.label)
        self._by_quantity.append([pair.group_error(group) for group in self.subject.quantities])

    def result(self) -> Figure:
        return max(self._figures(), default=Figure(0.0), key=lambda figure: figure.value)

    def _figures(self) -> Iterator[Figure]:
        profile = self.profile
        for axis, (total, largest, samples) in self._sums.items():
            own = profile.average(profile.variance, other_axes(profile.mean, axis))
            own = np.maximum(own, SPREAD_FLOOR**2 * profile.average(profile.power, other_axes(profile.mean, axis)))
            # One odd value would decide a short slice, so its worst sample is left to `max_sample_error`.
            trimmed = np.maximum(total - largest, 0) / np.maximum(samples - 1, 1)
            for group in self.subject.groups[axis]:
                at = group.indices
                errors = np.sqrt(trimmed[at] / np.maximum(own[at], group.yardstick**2))
                yield Figure(errors.max(), self._slice(axis, at[errors.argmax()]))
        for group, errors in zip(self.subject.quantities, np.transpose(self._by_quantity), strict=True):
            error, count = undiluted(errors, self.limit)
            yield Figure(error, f"{group}, in the worst {count} of {len(errors)} samples")
            # What one sample would do to the smallest set, it does to every set.
            yield Figure(errors.max() / SMALLEST_GROUP**0.5, f"{group}, in {self._labels[errors.argmax()]}")

    def _slice(self, axis: int, index: int) -> str:
        name = self.decision and self.decision.class_at(axis, index)
        return f'the score of "{name}"' if name else f"index {index} of axis {axis}"
