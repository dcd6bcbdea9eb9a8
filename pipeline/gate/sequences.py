"""Outputs whose length differs from sample to sample. Each sample is compared in its order, at its own length."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from paritygate.pipeline._support.arrays import Array, Arrays, Lazy, repeated, rms
from paritygate.pipeline.gate.allowances import forgive, silence
from paritygate.pipeline.gate.allowances.base import Gap
from paritygate.pipeline.gate.pair import Aligned

Shapes = dict[str, tuple[int, ...]]
_ROUNDS_COARSELY = 0.01  # the allowed error from which a length that the model computes may tie
_TIES_PER_ERROR, _MOST_TIES = 6, 0.25  # as shares of the samples


class Sequences:
    """The checks get each output repeated up to the longest, so that every sample counts the same.

    `axes` gives the first varying axis of each such output. With `are_exact`, the lengths follow the inputs' and so
    have no ties.
    """

    def __init__(self, shapes: Sequence[Shapes], are_exact: bool = False) -> None:
        self._are_exact, self._longest, self.axes = are_exact, Shapes(), dict[str, int]()
        self._frames: dict[str, int] = {}
        varying: list[tuple[int, ...]] = []  # for each axis that varies, its length in every sample
        for name in shapes[0] if shapes else ():
            seen = [one[name] for one in shapes]
            if len(set(seen)) > 1 and len(set(map(len, seen))) == 1:
                by_axis = list(zip(*seen, strict=True))
                axes = [axis for axis, lengths in enumerate(by_axis) if len(set(lengths)) > 1]
                self._longest[name], self.axes[name] = tuple(map(max, by_axis)), axes[0]
                self._frames[name] = math.gcd(*np.diff(by_axis[axes[0]]).tolist())
                varying += [by_axis[axis] for axis in axes]
        self.share_their_rows = len(varying) == len(self.axes) and len(set(varying)) == 1

    def fits(self, name: str, shape: tuple[int, ...], expected: tuple[int, ...], sample: Arrays) -> bool:
        """Whether an output of `sample` has the reference's shape, but for a length that the model computes."""
        if name not in self.axes or self._are_exact or len(shape) != len(expected):
            return shape == expected
        axis = self.axes[name]
        return shape[:axis] + shape[axis + 1 :] == expected[:axis] + expected[axis + 1 :]

    def as_tables(self, sample: Arrays) -> Arrays:
        """The sample as the checks take it: as `widened` gives it, and repeated up to the longest."""
        own = {name: shape for name, shape in self._longest.items() if np.ndim(sample.get(name, ())) == len(shape)}
        return widened(sample | {name: repeated(sample[name], shape) for name, shape in own.items() if name in sample})

    def align(
        self, expected: Sequence[Arrays], got: Sequence[Arrays], labels: Sequence[str], limits: Mapping[str, float]
    ) -> tuple[Sequence[Aligned], list[str]]:
        """Each sample with the steps around its gap lined up, and a problem for each output with unforgiven gaps."""
        places, noise = range(len(expected)), limits["max_error"]
        allowed = math.ceil(len(places) * min(_TIES_PER_ERROR * noise, _MOST_TIES)) if noise >= _ROUNDS_COARSELY else 0
        by_output: dict[str, dict[int, _Splice]] = {}
        problems = []
        for name, axis in () if self._are_exact else self.axes.items():
            sides = ((at, expected[at][name], got[at][name]) for at in places)
            by_output[name] = gaps = {
                at: _Splice(one, other, axis, self._frames[name])
                for at, one, other in sides
                if one.shape != other.shape
            }
            subject = f'output "{name}" has another length than the reference in'
            if wrong := [at for at, gap in gaps.items() if not gap.forgiven]:
                at = max(wrong, key=lambda at: gaps[at].squared_error)
                problems.append(
                    f"{subject} {len(wrong)} of {len(places)} samples, by more than silence or rounding: "
                    f"{gaps[at]} on {labels[at]}"
                )
            elif len(gaps) > allowed:
                problems.append(f"{subject} {len(gaps)} of {len(places)} samples; {allowed} may")

        def aligned(at: int) -> Aligned:
            gaps = {name: own[at] for name, own in by_output.items() if at in own}
            sample = self._aligned(expected[at], got[at], {name: gap.partners for name, gap in gaps.items()})
            for name, gap in gaps.items():
                if gap.forgiven and len(by_output[name]) <= allowed:
                    sample.forgiven[name] += gap.forgiven
                else:
                    sample.unpaired_error[name] = gap.squared_error
                if gap.changed_ids is not None:
                    sample.changed_ids[name] = self._by_step(name, gap.changed_ids, sample.originals[0][name])
                    sample.compared[name] = sample.compared.get(name, np.True_) | sample.changed_ids[name]
            return sample

        return Lazy(places, aligned), problems

    def _aligned(self, expected: Arrays, got: Arrays, partners: Arrays) -> Aligned:
        """`partners` gives, by output, the candidate's step for each of the reference's, or -1 for none."""
        moved, compared = dict(got), Arrays()
        for name, own in partners.items():
            steps = np.moveaxis(got[name], self.axes[name], 0)
            with_zeros = np.concatenate([steps, np.zeros((1, *steps.shape[1:]), steps.dtype)])
            moved[name] = np.moveaxis(with_zeros[own], 0, self.axes[name])
            if (own < 0).any():
                compared[name] = self._by_step(name, own >= 0, expected[name])
        return Aligned(self.as_tables(expected), self.as_tables(moved), (expected, got), compared)

    def _by_step(self, name: str, flags: Array, like: Array) -> Array:
        """A flag for each step, as one for each value that the checks take."""
        along_its_axis = flags.reshape(-1, *[1] * (like.ndim - self.axes[name] - 1))
        return repeated(np.broadcast_to(along_its_axis, like.shape), self._longest[name])


class _Splice:
    """Two outputs of different lengths, lined up around the one gap at which the rest fits best."""

    def __init__(self, expected: Array, got: Array, axis: int, frame: int) -> None:
        expected, got = np.moveaxis(expected, axis, 0), np.moveaxis(got, axis, 0)
        are_ids = expected.dtype.kind != "f" and expected.dtype.itemsize > 2
        shorter, longer = sorted((expected, got), key=len)

        def running_error(step: int) -> Array:
            apart = np.subtract(shorter[::step], longer[::step][: len(shorter)], dtype=float)
            squares = np.square(apart != 0 if are_ids else apart, dtype=float)
            return np.append(0, squares.sum(tuple(range(1, expected.ndim))).cumsum())

        start = int(np.nan_to_num(running_error(1) + running_error(-1)[::-1], nan=np.inf).argmin())
        self._length, self._added, self._start = len(expected), len(got) - len(expected), start
        end, places = start + abs(self._added), np.arange(self._length)
        steps, neighbours = longer[start:end].astype(float), [*longer[:start][-1:], *longer[end:][:1]]
        self.forgiven: Counter[str] = +forgive(Gap(np.array(True), expected, steps, neighbours, frame, are_ids)).counts
        self.partners = np.where(
            places < start, places, np.where(places + self._added < start, -1, places + self._added)
        )
        # A step that is as loud as the sample has an error of 1.
        loudness = 1.0 if are_ids else rms(steps) / (rms(expected) or 1)
        self.squared_error = len(steps) / max(self._length, 1) * loudness**2
        # Ids are decisions, so as many count as changed as came or went, unless those are padding.
        first = max(min(start, self._length - len(steps)), 0)
        are_decisions = are_ids and silence.RULE.name not in self.forgiven
        self.changed_ids = (first <= places) & (places < first + len(steps)) if are_decisions else None

    def __str__(self) -> str:
        way = "added to" if self._added > 0 else "missing from"
        return f"{abs(self._added)} steps are {way} its {self._length}, from step {self._start}"


def widened(sample: Arrays) -> Arrays:
    """The sample with each scalar as an array of one value, and no float16, in which a sum would overflow."""
    return {name: np.atleast_1d(one.astype("f") if one.dtype == np.float16 else one) for name, one in sample.items()}
