"""A value that is wrong at the same place in sample after sample. Noise has no such pattern."""

from functools import cached_property

import numpy as np

from paritygate.pipeline._support.arrays import Array
from paritygate.pipeline.gate.checks.base import Check, Figure
from paritygate.pipeline.gate.decisions.base import Decision
from paritygate.pipeline.gate.noise import noise_at
from paritygate.pipeline.gate.pair import Pair
from paritygate.pipeline.gate.profile import SPREAD_FLOOR
from paritygate.pipeline.gate.statistics import CLEARLY_CORRECT, SMALLEST_GROUP, recurring
from paritygate.pipeline.gate.subject import Subject

# In multiples of the noise of like values. In correct builds some places have four times the noise of the rest, but
# none errs in one direction by as much.
ONE_WAY, ANY_WAY = 2.5, 6.0
# Like inputs, such as blank pages or a letterbox's padding, get the same noise every time. Its largest values then
# recur, so the more places repeat their error, the further beyond noise a place must be: at most this much further.
WHERE_NOISE_REPEATS = 12.0
_WATCHED_PLACES, _WATCHED_SAMPLES = 4096, 64
_REPEAT_BY_CHANCE = 4  # places, where the weights' rounding happens to outweigh the rest of the noise
_WAYS = ("too high", "too low", "too far from its mean", "too near its mean", "off")


class SystematicError(Check):
    """The typical error, beyond noise, of the worst element that is off in most samples. 0 if there is none.

    An element is off if it passes the noise by more than the limit. A large error counts among the samples in which
    the element is not clearly correct, so that adding correct samples does not hide it.
    """

    name = "max_systematic_error"
    fewest_samples = 3

    def __init__(self, subject: Subject, decision: Decision | None) -> None:
        super().__init__(subject, decision)
        size = self.profile.mean.size  # untouched zeros take no memory, and a correct build touches few
        self._counts = np.zeros((len(_WAYS), size), np.int32)
        self._beyond_noise, self._unseen = np.zeros(size, np.int32), np.zeros(size, np.int32)
        self._excess = np.zeros((2, size))  # summed over the samples that are off one way, and any way
        self._noise = np.zeros((2, size))  # the same; zeros after a ReLU have none, and take their sample's
        self._watched = np.random.default_rng(0).choice(size, min(size, _WATCHED_PLACES), replace=False)
        self._errors: list[Array] = []  # at the watched places
        self._samples = 0

    @cached_property
    def _units(self) -> Array:
        """Each element's own yardstick, or its group's where that is larger. A probability is measured on its size."""
        profile, shared = self.profile, np.full(self.profile.mean.shape, np.inf)
        for group in self.subject.quantities:
            place = (slice(None),) * group.axis + (group.indices,)
            shared[place] = np.minimum(shared[place], group.yardstick)
        shared[np.isinf(shared)] = profile.yardstick
        own = np.maximum(profile.variance, np.where(profile.between_0_and_1, 1, SPREAD_FLOOR**2) * profile.power)
        return np.maximum(np.sqrt(own), shared).ravel()

    def add(self, pair: Pair) -> None:
        if self._samples % (len(self.subject.pairs) // _WATCHED_SAMPLES + 1) == 0:
            self._errors.append(pair.error.ravel()[self._watched])
        self._samples += 1
        if pair.compared is not None:
            self._unseen += ~pair.compared.ravel()
        at = np.flatnonzero(np.abs(pair.error).ravel() > CLEARLY_CORRECT * self.limit * self._units)
        if not len(at):
            return
        error, noise = pair.error.ravel()[at] / self._units[at], noise_at(pair, at) / self._units[at]
        self._beyond_noise[at] += np.abs(error) > ONE_WAY * noise
        excess = np.abs(error) - np.array([[ONE_WAY], [ANY_WAY]]) * noise
        off = excess > self.limit
        outward = error * pair.deviation.ravel()[at]
        self._counts[:-1, at] += off[0] & np.array([error > 0, error < 0, outward > 0, outward < 0])
        self._counts[-1, at] += off[1]
        self._excess[:, at] += np.where(off, excess, 0)
        self._noise[:, at] += np.where(off, np.maximum(noise, pair.sample_error), 0)

    def result(self) -> Figure:
        worst = Figure(0.0)
        if not self._beyond_noise.any():
            return worst
        seen = self._samples - self._unseen
        for way, counts in zip(_WAYS, self._counts, strict=True):
            any_way = way == _WAYS[-1]
            found = recurring(counts, self._beyond_noise, SMALLEST_GROUP) if any_way else recurring(counts, seen)
            if len(at := np.flatnonzero(found)):
                further = WHERE_NOISE_REPEATS * self._repetition(found) * self._noise[int(any_way), at]
                times = counts[at] if any_way else self._counts[:2, at].sum(0)
                typical = (self._excess[int(any_way), at] - further) / times
                if typical.max() > worst.value * 1.01:  # of equal figures, the first way reads best
                    place = at[typical.argmax()]
                    index = [int(one) for one in np.unravel_index(place, self.profile.mean.shape)]
                    more = f"; {len(at) - 1} more are too" if len(at) > 1 else ""
                    names = (self.decision.class_at(*one) for one in enumerate(index) if self.decision)
                    whose = "".join(f', the score of "{name}",' for name in names if name)
                    said = f"element {index}{whose} is {way} in {counts[place]} of {seen[place]} samples{more}"
                    worst = Figure(typical.max(), said)
        return worst

    def _repetition(self, suspects: Array) -> float:
        """From 0 to 1, which it reaches when a quarter of the other noisy places have one error in most samples."""
        errors = np.array(self._errors)[:, ~suspects[self._watched]]
        usual = np.median(errors, axis=0)
        repeats = np.abs(usual) > 3 * np.median(np.abs(errors - usual), axis=0)
        return min(4 * max(repeats.sum() - _REPEAT_BY_CHANCE, 0) / max(errors.any(0).sum(), 1), 1.0)
