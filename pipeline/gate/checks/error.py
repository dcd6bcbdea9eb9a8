"""The RMS error on the reference's yardstick: of the set, of its worst sample, and of a sample that stands apart."""

import numpy as np

from paritygate.pipeline._support.arrays import Array, rms
from paritygate.pipeline.gate.checks.base import Check, Figure
from paritygate.pipeline.gate.decisions.base import Decision
from paritygate.pipeline.gate.pair import EMPTY_BELOW, Pair
from paritygate.pipeline.gate.statistics import NOISE_TAIL, undiluted
from paritygate.pipeline.gate.subject import Subject

QUIETEST = 1e-3  # of the yardstick: no sample is held to a finer one
TAIL_POWER = 3  # of the 90th percentile over the median: log-normal noise passes that in one sample of 16,000
FEWEST_FOR_A_TAIL = 8  # samples; fewer do not show how even their noise is


class _BySample(Check):
    def __init__(self, subject: Subject, decision: Decision | None) -> None:
        super().__init__(subject, decision)
        self.labels: list[str] = []
        self._figures: list[tuple[float, float, float]] = []

    def add(self, pair: Pair) -> None:
        self.labels.append(pair.label)
        self._figures.append((pair.sample_error, pair.rms_error, pair.size))

    def errors(self) -> Array:
        """Each sample's error.

        Loud samples raise the yardstick, and would hide a fault in quiet ones. So a quiet sample is held to its own
        size, unless its error is no more than the noise of the loud ones. A faint probability is no quiet signal.
        """
        errors, absolute, sizes = np.transpose(self._figures)
        quiet = sizes < EMPTY_BELOW * self.profile.scale
        if self.profile.probabilities or quiet.all() or not self.limit:
            return errors
        noise = max(NOISE_TAIL * np.quantile(absolute[~quiet], 0.9) / self.limit, QUIETEST * self.profile.yardstick)
        return np.where(quiet, np.maximum(errors, absolute / np.maximum(sizes, noise)), errors)


class Error(_BySample):
    """The error of the whole set, or of its samples that are not clearly correct if that is larger."""

    name = "max_error"

    def result(self) -> Figure:
        overall = rms(np.transpose(self._figures)[1]) / self.profile.yardstick
        error, count = undiluted(self.errors(), self.limit)
        return Figure(error, f"the worst {count} of {len(self.labels)} samples") if error > overall else Figure(overall)


class SampleError(_BySample):
    """The worst sample's error."""

    name = "max_sample_error"

    def result(self) -> Figure:
        errors = self.errors()
        return Figure(errors.max(), self.labels[errors.argmax()])


class OutlierError(_BySample):
    """How far the worst sample lies beyond the tail of the others' noise, in the whole output or one quantity of it."""

    name = "max_outlier_error"
    fewest_samples = 2

    def __init__(self, subject: Subject, decision: Decision | None) -> None:
        super().__init__(subject, decision)
        self._by_quantity: list[list[float]] = []

    def add(self, pair: Pair) -> None:
        super().add(pair)
        self._by_quantity.append([pair.group_error(group) for group in self.subject.quantities])

    def result(self) -> Figure:
        places = ["", *(f", {group}" for group in self.subject.quantities)]
        columns = zip([self.errors(), *np.transpose(self._by_quantity)], places, strict=True)
        figures = [Figure(_beyond_tail(errors), self.labels[errors.argmax()] + place) for errors, place in columns]
        return max(figures, key=lambda figure: figure.value)


def _beyond_tail(errors: Array) -> float:
    """The part of the worst sample's error that the other samples' noise does not explain."""
    *others, worst = np.sort(errors)
    median, high = np.median(errors), np.quantile(others or [worst], 0.9)
    beyond = max(worst - min(NOISE_TAIL * median, 2 * high), 0.0)
    if len(errors) < FEWEST_FOR_A_TAIL or not median:
        return beyond
    # Noise that is much the same in every sample has a short tail, and adds to a fault only as squares do.
    tail = median * (high / median) ** TAIL_POWER
    return max(beyond, np.sqrt(max(worst**2 - tail**2, 0)))
