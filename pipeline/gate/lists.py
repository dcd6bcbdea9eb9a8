"""Outputs whose number of rows changes with the data, as NMS gives them. The checks get them as tables of one size."""

from collections.abc import Sequence

import numpy as np

from paritygate.pipeline._support.arrays import Array, Arrays
from paritygate.pipeline.gate.profile import SPREAD_FLOOR
from paritygate.pipeline.gate.sequences import Shapes

LEAST_COLUMNS = 4  # a box's; narrower rows are too alike to be paired, and their order may be what matters
MOST_COLUMNS = 64  # with a pose or a mask's weights; wider rows are frames or tokens, unless declared otherwise
_LEAST_APART = 0.01  # of the columns' spread, for two rows to be different ones at any precision
_FEW_ROWS, _FEW_SHARE = 2, 0.2  # of one sample's rows, as many as may be set aside
_CONFIDENCE = 0.99


class Lists:
    """`axes` gives the outputs whose length varies, each with that axis. All have the same rows, or there are none."""

    def __init__(self, samples: Sequence[Arrays], shapes: Sequence[Shapes], are_boxes: bool) -> None:
        self.axes = _varying_axes(shapes)
        if self.axes:
            tables = [self._rows(sample) for sample in samples]
            rows, self._longest = np.concatenate(tables), max(map(len, tables))
            self._spread = np.maximum(rows.std(0), SPREAD_FLOOR * np.abs(rows).mean(0)) + 1e-12
            self._ranked = (np.concatenate([np.diff(table, axis=0) for table in tables]) < 0).all(0)
            if rows.shape[1] < LEAST_COLUMNS or (rows.shape[1] > MOST_COLUMNS and not are_boxes):
                self.axes = {}

    def fits(self, name: str, shape: tuple[int, ...], expected: tuple[int, ...], sample: Arrays) -> bool:
        """Whether an output of `sample` has the reference's shape, but for a number of rows that all lists share."""
        if name not in self.axes or len(shape) != len(expected):
            return shape == expected
        axis = self.axes[name]
        counts = {sample[one].shape[at : at + 1] for one, at in self.axes.items() if one in sample}
        return len(counts) == 1 and shape[:axis] + shape[axis + 1 :] == expected[:axis] + expected[axis + 1 :]

    def as_tables(self, sample: Arrays) -> Arrays:
        """The sample with its rows repeated up to the longest list's number. An empty list gives zeros."""
        tables = dict(sample)
        for name, axis in self.axes.items():
            rows = np.moveaxis(sample[name], axis, 0)
            tables[name] = np.moveaxis(np.resize(rows, (self._longest, *rows.shape[1:])), 0, axis)
        return tables

    def lined_up(self, expected: Arrays, got: Arrays, tolerance: float) -> Arrays:
        """`got` as tables, with each row in its partner's place. A few rows that have none count as right."""
        if not self.axes:
            return got
        mine, theirs, unpaired = self._pairs(expected, got, tolerance)
        if unpaired > max(_FEW_ROWS, _FEW_SHARE * self._count(expected)):
            return self.as_tables(got)
        result = dict(got)
        for name, axis in self.axes.items():
            rows = np.moveaxis(expected[name], axis, 0).astype(np.result_type(expected[name], got[name]))
            rows[mine] = np.moveaxis(got[name], axis, 0)[theirs]
            result[name] = np.moveaxis(rows, 0, axis)
        return self.as_tables(result)

    def problems(self, expected: Sequence[Arrays], got: Sequence[Arrays], tolerance: float, noise: float) -> list[str]:
        """Rows near a threshold come and go with the build's `noise`. More than that explains are a fault."""
        if not self.axes:
            return []
        from scipy.stats import poisson

        subject, total = f'output "{next(iter(self.axes))}"', sum(map(self._count, expected))
        unpaired = sum(self._pairs(one, other, tolerance)[2] for one, other in zip(expected, got, strict=True))
        if unpaired > (allowed := int(poisson.ppf(_CONFIDENCE, total * noise / 2))):
            return [f"{subject} has {unpaired} rows lost or added beside the reference's {total}; {allowed} may be"]
        steps = np.concatenate([np.diff(self._rows(sample), axis=0) for sample in got]) / self._spread
        is_ranked = total > 2 * len(expected) and self._ranked.any()
        return [f"{subject} is not sorted"] if is_ranked and (steps[:, self._ranked] > tolerance).any() else []

    def _count(self, sample: Arrays) -> int:
        return next(sample[name].shape[axis] for name, axis in self.axes.items())

    def _rows(self, sample: Arrays) -> Array:
        moved = [np.moveaxis(sample[name], axis, 0) for name, axis in self.axes.items()]
        return np.concatenate(
            [one.reshape(len(one), np.prod(one.shape[1:], dtype=int)) for one in moved], 1, dtype=float
        )

    def _pairs(self, expected: Arrays, got: Arrays, tolerance: float) -> tuple[Array, Array, int]:
        """The places of the paired rows on each side, and how many rows of both have no partner."""
        from scipy.optimize import linear_sum_assignment
        from scipy.spatial.distance import cdist

        limit, sides = max(tolerance, _LEAST_APART), (self._rows(one) / self._spread for one in (expected, got))
        apart = np.fmin(cdist(*sides) / np.sqrt(len(self._spread)), 2 * limit)
        mine, theirs = linear_sum_assignment(apart)
        close = apart[mine, theirs] <= limit
        return mine[close], theirs[close], sum(apart.shape) - 2 * int(close.sum())


def _varying_axes(shapes: Sequence[Shapes]) -> dict[str, int]:
    axes, lengths = {}, set()
    for name in shapes[0]:
        if len({len(one[name]) for one in shapes}) > 1:
            return {}
        for axis, seen in enumerate(zip(*(one[name] for one in shapes), strict=True)):
            if len(set(seen)) > 1:
                if name in axes:
                    return {}
                axes[name] = axis
                lengths.add(seen)
    return axes if len(lengths) == 1 else {}
