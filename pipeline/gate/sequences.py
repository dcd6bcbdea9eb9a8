"""Outputs whose length differs from sample to sample, and whose order counts. Each sample is compared at its own."""

import math
from collections.abc import Sequence

import numpy as np

from paritygate.pipeline._support.arrays import Array, Arrays

Shapes = dict[str, tuple[int, ...]]
_FEW_STEPS, _FEW_SHARE = 2, 0.1  # of a sample's length, as much as a tie may add or take away
_ROUNDS_COARSELY = 0.01  # the allowed error from which a length that the model computes may tie
_TIES_PER_ERROR, _MOST_TIES = 6, 0.25  # as shares of the samples


class Sequences:
    """The checks get each output repeated up to the longest, so that every sample counts the same.

    `axes` gives the first varying axis of each such output. With `are_exact`, the lengths follow the inputs' and so
    have no ties.
    """

    def __init__(self, shapes: Sequence[Shapes], are_exact: bool) -> None:
        self._are_exact, self._longest, self.axes = are_exact, Shapes(), dict[str, int]()
        for name in shapes[0] if shapes else ():
            seen = {one[name] for one in shapes}
            if len(seen) > 1 and len(set(map(len, seen))) == 1:
                by_axis = list(zip(*seen, strict=True))
                self._longest[name] = tuple(map(max, by_axis))
                self.axes[name] = next(axis for axis, lengths in enumerate(by_axis) if len(set(lengths)) > 1)

    def fits(self, name: str, shape: tuple[int, ...], expected: tuple[int, ...], sample: Arrays) -> bool:
        """Whether an output has the shape that the reference has on this sample, or is a few steps off."""
        if name not in self.axes or self._are_exact or len(shape) != len(expected):
            return shape == expected
        axis = self.axes[name]
        is_near = abs(shape[axis] - expected[axis]) <= max(_FEW_STEPS, _FEW_SHARE * expected[axis])
        return is_near and shape[:axis] + shape[axis + 1 :] == expected[:axis] + expected[axis + 1 :]

    def as_tables(self, sample: Arrays) -> Arrays:
        own = {name: shape for name, shape in self._longest.items() if np.ndim(sample.get(name, ())) == len(shape)}
        return sample | {name: _repeated(sample[name], shape) for name, shape in own.items() if name in sample}

    def lined_up(self, expected: Arrays, got: Arrays, tolerance: float) -> Arrays:
        """`got` as tables. Where a length is off, the steps before and after the place that fits best are compared."""
        odd = [name for name in self.axes if got[name].shape != expected[name].shape]
        return self.as_tables(got | {name: _spliced(expected[name], got[name], self.axes[name]) for name in odd})

    def problems(self, expected: Sequence[Arrays], got: Sequence[Arrays], tolerance: float, noise: float) -> list[str]:
        """A computed length may tie in a few samples, where the build's `noise` explains that."""
        if not self.axes or self._are_exact:
            return []
        pairs = zip(expected, got, strict=True)
        odd = [{name for name in self.axes if one[name].shape != other[name].shape} for one, other in pairs]
        allowed = math.ceil(len(odd) * min(_TIES_PER_ERROR * noise, _MOST_TIES)) if noise >= _ROUNDS_COARSELY else 0
        counts = {name: sum(name in names for names in odd) for name in self.axes}
        return [
            f'output "{name}" has another length than the reference in {count} of {len(odd)} samples; {allowed} may'
            for name, count in counts.items()
            if count > allowed
        ]


def _repeated(array: Array, shape: tuple[int, ...]) -> Array:
    if not array.size:
        return np.zeros(shape, array.dtype)
    for axis, (own, wanted) in enumerate(zip(array.shape, shape, strict=True)):
        array = array if own == wanted else array.take(np.arange(wanted) % own, axis)
    return array


def _spliced(expected: Array, got: Array, axis: int) -> Array:
    """`got` with steps taken out at one place, or with the reference's put in."""
    wanted, own = (np.moveaxis(one, axis, 0) for one in (expected, got))
    shared, others = min(len(wanted), len(own)), tuple(range(1, expected.ndim))
    from_start, from_end = (
        np.append(0, np.square(np.subtract(a[:shared], b[:shared], dtype=float)).sum(others).cumsum())
        for a, b in ((wanted, own), (wanted[::-1], own[::-1]))
    )
    split = int(np.nan_to_num(from_start + from_end[::-1], nan=np.inf).argmin())
    pieces = own[:split], wanted[split : split + len(wanted) - shared], own[len(own) - shared + split :]
    return np.moveaxis(np.concatenate(pieces), 0, axis)
