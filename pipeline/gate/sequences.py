"""Outputs whose length differs from sample to sample, and whose order counts. Each sample is compared at its own."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from paritygate.pipeline._support.arrays import Array, Arrays, Lazy, rms

Shapes = dict[str, tuple[int, ...]]
# A duration that rounds the other way adds or drops a frame or two. They are at most this share of a sample, and any
# gap up to the smaller share counts as such.
_FEW_FRAMES, _FRAMES_SHARE, _ANY_SHARE = 2, 1 / 16, 0.01
_LOUDER = 1.5  # times the sample's loudest stretch, for added frames not to be its own
_SILENT, _SILENCE_SHARE = 0.05, 0.5  # of the sample's RMS; and of its length, as much silence as may come or go
_ROUNDS_COARSELY = 0.01  # the allowed error from which a length that the model computes may tie
_TIES_PER_ERROR, _MOST_TIES = 6, 0.25  # as shares of the samples


@dataclass(frozen=True)
class LinedUp:
    """A candidate's outputs at the reference's lengths. What they lack has the reference's values."""

    tables: Sequence[Arrays]
    unmatched: list[dict[str, float]]  # by sample and output, the squared error of what was lost or added
    problems: list[str]


class Sequences:
    """The checks get each output repeated up to the longest, so that every sample counts the same.

    `axes` gives the first varying axis of each such output. With `are_exact`, the lengths follow the inputs' and so
    have no ties.
    """

    def __init__(self, shapes: Sequence[Shapes], are_exact: bool) -> None:
        self._are_exact, self._longest, self.axes = are_exact, Shapes(), dict[str, int]()
        self._frames: dict[str, int] = {}  # the steps by which the reference's lengths differ, such as a vocoder's hop
        for name in shapes[0] if shapes else ():
            seen = {one[name] for one in shapes}
            if len(seen) > 1 and len(set(map(len, seen))) == 1:
                by_axis = list(zip(*seen, strict=True))
                self._longest[name] = tuple(map(max, by_axis))
                self.axes[name] = next(axis for axis, lengths in enumerate(by_axis) if len(set(lengths)) > 1)
                self._frames[name] = math.gcd(*np.diff(by_axis[self.axes[name]]).tolist())

    def fits(self, name: str, shape: tuple[int, ...], expected: tuple[int, ...], sample: Arrays) -> bool:
        """Whether an output has the shape that the reference has on this sample, but for a length that it computes."""
        if name not in self.axes or self._are_exact or len(shape) != len(expected):
            return shape == expected
        axis = self.axes[name]
        return shape[:axis] + shape[axis + 1 :] == expected[:axis] + expected[axis + 1 :]

    def as_tables(self, sample: Arrays) -> Arrays:
        own = {name: shape for name, shape in self._longest.items() if np.ndim(sample.get(name, ())) == len(shape)}
        return sample | {name: _repeated(sample[name], shape) for name, shape in own.items() if name in sample}

    def lined_up(
        self, expected: Sequence[Arrays], got: Sequence[Arrays], labels: Sequence[str], limits: Mapping[str, float]
    ) -> LinedUp:
        """Where a length is off, the steps around the gap are compared, and the gap is an error unless it is a tie."""
        places, noise = range(len(expected)), limits["max_error"]
        allowed = math.ceil(len(places) * min(_TIES_PER_ERROR * noise, _MOST_TIES)) if noise >= _ROUNDS_COARSELY else 0
        unmatched, problems = [dict[str, float]() for _ in places], []
        for name, axis in {} if self._are_exact else self.axes.items():
            sides = ((at, expected[at][name], got[at][name]) for at in places)
            gaps = {at: _Gap(one, other, axis) for at, one, other in sides if one.shape != other.shape}
            wrong = [at for at, gap in gaps.items() if not (gap.is_silence() or gap.is_rounding(self._frames[name]))]
            for at in gaps if len(gaps) > allowed else wrong:
                unmatched[at][name] = gaps[at].squared_error()
            subject = f'output "{name}" has another length than the reference in'
            if wrong:
                at = max(wrong, key=lambda at: unmatched[at][name])
                problems.append(
                    f"{subject} {len(wrong)} of {len(places)} samples, by more than silence or rounding: "
                    f"{gaps[at]} on {labels[at]}"
                )
            elif len(gaps) > allowed:
                problems.append(f"{subject} {len(gaps)} of {len(places)} samples; {allowed} may")

        def tables(at: int) -> Arrays:
            wanted, own = expected[at], got[at]
            odd = {name: axis for name, axis in self.axes.items() if own[name].shape != wanted[name].shape}
            return self.as_tables(own | {name: _Gap(wanted[name], own[name], odd[name]).closed() for name in odd})

        return LinedUp(Lazy(places, tables) if self.axes else got, unmatched, problems)


class _Gap:
    """The steps that only the longer of two outputs has, at the one place where the rest fits best."""

    def __init__(self, expected: Array, got: Array, axis: int) -> None:
        self._axis, self._wanted, self._own = axis, np.moveaxis(expected, axis, 0), np.moveaxis(got, axis, 0)
        self._are_ids = expected.dtype.kind != "f" and expected.dtype.itemsize > 2
        shorter, self._longer = sorted((self._wanted, self._own), key=len)
        self._size, others = len(self._longer) - len(shorter), tuple(range(1, expected.ndim))

        def running_error(step: int) -> Array:
            apart = np.subtract(shorter[::step], self._longer[::step][: len(shorter)], dtype=float)
            return np.append(0, np.square(apart != 0 if self._are_ids else apart, dtype=float).sum(others).cumsum())

        self._start = int(np.nan_to_num(running_error(1) + running_error(-1)[::-1], nan=np.inf).argmin())
        self._steps = self._longer[self._start : self._start + self._size].astype(float)

    def __str__(self) -> str:
        way = "added to" if self._longer is self._own else "missing from"
        return f"{self._size} steps are {way} its {len(self._wanted)}, from step {self._start}"

    def is_silence(self) -> bool:
        """Whether the steps are zeros, or only go on with a constant, such as a spectrogram's floor or a padding."""
        beside = [self._longer[at] for at in (self._start - 1, self._start + self._size) if 0 <= at < len(self._longer)]
        level = min(rms(self._steps - rest) for rest in (0, *beside))
        is_quiet = level <= (0 if self._are_ids else _SILENT * np.std(self._wanted, dtype=float))
        return bool(is_quiet and self._size <= _SILENCE_SHARE * len(self._wanted))

    def is_rounding(self, frame: int) -> bool:
        """Whether the steps are a frame or two, and no louder than the sample's own."""
        length = len(self._wanted)
        if self._size > max(_FEW_FRAMES, min(_FEW_FRAMES * frame, _FRAMES_SHARE * length), _ANY_SHARE * length):
            return False
        energy = np.append(0, np.square(self._wanted.reshape(length, -1), dtype=float).mean(1).cumsum())
        size = min(self._size, length)
        return self._are_ids or rms(self._steps) <= _LOUDER * np.sqrt((energy[size:] - energy[:-size]).max() / size)

    def squared_error(self) -> float:
        """A step that is as loud as the sample has an error of 1."""
        loudness = 1.0 if self._are_ids else rms(self._steps) / (rms(self._wanted) or 1)
        return self._size / len(self._wanted) * loudness**2

    def closed(self) -> Array:
        """The candidate's output without the steps that it has added, or with the reference's for those it lacks.

        Ids are decisions, so there as many count as changed, unless they are padding.
        """
        wanted, own, start = self._wanted, self._own, self._start
        missing, added = max(len(wanted) - len(own), 0), max(len(own) - len(wanted), 0)
        result = np.concatenate([own[:start], wanted[start : start + missing], own[start + added :]])
        if self._are_ids and not self.is_silence():
            first = max(min(start, len(wanted) - self._size), 0)
            result[first : first + self._size] = wanted[first : first + self._size] + 1
        return np.moveaxis(result, 0, self._axis)


def _repeated(array: Array, shape: tuple[int, ...]) -> Array:
    if not array.size:
        return np.zeros(shape, array.dtype)
    for axis, (own, wanted) in enumerate(zip(array.shape, shape, strict=True)):
        array = array if own == wanted else array.take(np.arange(wanted) % own, axis)
    return array
