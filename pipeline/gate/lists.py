"""Outputs whose number of rows changes with the data, as NMS gives them. The checks get them as tables of one size."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from paritygate.pipeline._support.arrays import Array, Arrays, Lazy
from paritygate.pipeline.gate.profile import SPREAD_FLOOR
from paritygate.pipeline.gate.rows.list_columns import Found, find_columns
from paritygate.pipeline.gate.rows.list_ties import AT_THE_CUT, IN_NMS, NO_TIE, Noise, Ties
from paritygate.pipeline.gate.sequences import LinedUp, Shapes
from paritygate.pipeline.gate.statistics import NOISE_TAIL
from paritygate.schemas.params import Output

LEAST_COLUMNS = 4  # a box's; narrower rows are too alike to be paired, and their order may be what matters
MOST_COLUMNS = 64  # with a pose or a mask's weights; wider rows are frames or tokens, unless declared otherwise
# Two rows of one class are the same thing at this IoU, or, however small their boxes, this near in the columns' spread.
_SAME_OVERLAP, _SAME_DISTANCE = 0.5, 0.1
_LEAST_SWAP = 0.01  # in the same unit: boxes that are nearer count as one box with noise
_WAYS = "lost", "added"
_TIES = {AT_THE_CUT: "at the score's cut-off", IN_NMS: "at ties in NMS"}


@dataclass
class _Sample:
    """Each pair of values is for the reference's list, then the candidate's."""

    sides: tuple[Found, Found]
    partners: tuple[Array, Array]  # the places of the paired rows
    distances: Array  # between the boxes of each pair
    overlaps: Array  # their IoU
    moves: Array  # of its score

    def alone(self, side: int, pairs: Array | slice = slice(None)) -> Array:
        """For each row of that side, whether it is in none of those pairs."""
        return ~np.isin(np.arange(len(self.sides[side])), self.partners[side][pairs])


class Lists:
    """`axes` gives the outputs whose length varies, each with that axis. All have the same rows, or there are none."""

    def __init__(self, samples: Sequence[Arrays], shapes: Sequence[Shapes], kinds: Mapping[str, Output]) -> None:
        self.axes = _varying_axes(shapes)
        widths = {name: int(np.prod(np.delete(shapes[0][name], axis))) for name, axis in self.axes.items()}
        declared = [one for one in kinds.values() if one.kind == "detections"]
        if not LEAST_COLUMNS <= sum(widths.values()) <= (np.inf if declared else MOST_COLUMNS):
            self.axes = {}
            return
        tables = [self._rows(sample) for sample in samples]
        self._columns, self._longest = find_columns(tables, widths, kinds), max(map(len, tables))
        if not declared and not self._columns.is_evident:
            self.axes = {}
            return
        lists = [self._columns.read(table) for table in tables]
        corners = np.concatenate([one.corners for one in lists])
        self._spread = np.maximum(corners.std(0), SPREAD_FLOOR * np.abs(corners).mean(0)) + 1e-12
        threshold = next((one.threshold for one in declared if one.threshold is not None), None)
        self._ties = Ties(lists, threshold, bool(self._columns.scores))

    @property
    def has_corners(self) -> bool:
        return self._columns.xyxy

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

    def lined_up(
        self, expected: Sequence[Arrays], got: Sequence[Arrays], labels: Sequence[str], limits: Mapping[str, float]
    ) -> LinedUp:
        """`got` with each row in its partner's place. A row with no partner is forgiven at a tie, and else an error."""
        samples = [self._paired(one, other) for one, other in zip(expected, got, strict=True)]
        distances = np.concatenate([one.distances for one in samples])
        reach = max(NOISE_TAIL * np.median(distances) if len(distances) else 0, _LEAST_SWAP)
        noise = self._noise(samples, distances <= reach, limits)
        allowed = self._ties.allowed([one.sides[0] for one in samples], noise)
        # By sample and side: the tie of each row that has no partner, at the widest that noise reaches.
        ties = [self._ties_of(one, noise.most, noise) for one in samples]
        counts = {tie: [sum(int(np.sum(one[side] == tie)) for one in ties) for side in (0, 1)] for tie in _TIES}
        problems = [*self._without_a_tie(samples, ties, labels)] + [
            f"has {count} rows {way} {_TIES[tie]}, where rounding explains {allowed[tie]}"
            for tie in _TIES
            for way, count in zip(_WAYS, counts[tie], strict=True)
            if count > allowed[tie]
        ]
        if self._columns.is_sorted and any((np.diff(one.sides[1].scores) > noise.usual).any() for one in samples):
            problems.append("is not sorted")
        believed = [tie for tie in _TIES if max(counts[tie]) <= allowed[tie]]
        unmatched = []
        for one in samples:
            wrong = sum(np.sum(~np.isin(own, believed)) for own in self._ties_of(one, noise.usual, noise))
            unmatched.append(dict.fromkeys(self.axes, wrong / max(*map(len, one.sides), 1)))
        compared = self._unswapped(samples, noise, reach, allowed[IN_NMS] - max(counts[IN_NMS]))

        def tables(at: int) -> Arrays:
            (mine, theirs), wanted, own = (one[compared[at]] for one in samples[at].partners), expected[at], got[at]
            result = dict(own)
            for name, axis in self.axes.items():
                rows = np.moveaxis(wanted[name], axis, 0).astype(np.result_type(wanted[name], own[name]))
                rows[mine] = np.moveaxis(own[name], axis, 0)[theirs]
                result[name] = np.moveaxis(rows, 0, axis)
            return self.as_tables(result)

        subject = f'output "{next(iter(self.axes))}"'
        return LinedUp(Lazy(range(len(samples)), tables), unmatched, [f"{subject} {one}" for one in problems])

    def _rows(self, sample: Arrays) -> Array:
        moved = [np.moveaxis(sample[name], axis, 0) for name, axis in self.axes.items()]
        return np.concatenate(
            [one.reshape(len(one), np.prod(one.shape[1:], dtype=int)) for one in moved], 1, dtype=float
        )

    def _paired(self, expected: Arrays, got: Arrays) -> _Sample:
        from scipy.optimize import linear_sum_assignment
        from scipy.spatial.distance import cdist

        tables = (np.nan_to_num(self._rows(one), posinf=0, neginf=0) for one in (expected, got))
        mine, theirs = map(self._columns.read, tables)
        apart, overlaps = cdist(mine.corners / self._spread, theirs.corners / self._spread) / 2, mine.overlaps(theirs)
        alike = mine.same_class(theirs) & ((overlaps >= _SAME_OVERLAP) | (apart <= _SAME_DISTANCE))
        moves = np.abs(mine.scores[:, None] - theirs.scores)
        # With the root, one row that has no partner cannot push a chain of others off theirs.
        costs = np.minimum(np.sqrt(apart + moves / self._ties.unit), 1)
        rows, partners = linear_sum_assignment(np.where(alike, costs, 1.01))
        pairs = rows[alike[rows, partners]], partners[alike[rows, partners]]
        return _Sample((mine, theirs), pairs, apart[pairs], overlaps[pairs], moves[pairs])

    def _noise(self, samples: Sequence[_Sample], steady: Array, limits: Mapping[str, float]) -> Noise:
        """From the pairs that are `steady`. The others may be two boxes of one thing, whose scores say nothing."""
        moves, overlaps = (np.concatenate([getattr(one, key) for one in samples]) for key in ("moves", "overlaps"))
        return self._ties.noise(moves[steady], overlaps[steady], limits["tie_margin"], limits["max_error"])

    def _ties_of(self, sample: _Sample, width: float, noise: Noise) -> list[Array]:
        """For the lost rows and for the added ones, each one's tie."""
        sides, alone = sample.sides, [sample.alone(side) for side in (0, 1)]
        return [
            self._ties.of(sides[at], sides[1 - at], alone[1 - at], width, noise)[alone[at]]
            if alone[at].any()
            else np.zeros(0, int)
            for at in (0, 1)
        ]

    def _without_a_tie(self, samples: Sequence[_Sample], ties: list[list[Array]], labels: Sequence[str]) -> list[str]:
        problems = []
        for side, way in enumerate(_WAYS):
            scores = [one.sides[side].scores[one.alone(side)] for one in samples]
            rows = [(score, at) for at, own in enumerate(ties) for score in scores[at][own[side] == NO_TIE]]
            if rows:
                score, at = max(rows)
                best = f"; the best scores {score:.3g} on {labels[at]}" if self._columns.scores else ""
                where = f"in {len({at for _, at in rows})} of {len(samples)} samples"
                count = "1 row" if len(rows) == 1 else f"{len(rows)} rows"
                problems.append(f"has {count} {way} {where}, away from its threshold and from any tie in NMS{best}")
        return problems

    def _unswapped(self, samples: Sequence[_Sample], noise: Noise, reach: float, allowed: int) -> list[Array]:
        """By sample, the pairs to compare. In the others, NMS has kept either of two boxes whose scores tie."""
        swapped = [(one.distances > reach) | (one.moves > noise.usual) for one in samples]
        for one, far in zip(samples, swapped, strict=True):
            for at in (0, 1) if far.any() else ():
                ties = self._ties.of(one.sides[at], one.sides[1 - at], one.alone(1 - at, ~far), noise.usual, noise)
                far &= ties[one.partners[at]] != NO_TIE
        is_rounding = sum(map(np.sum, swapped)) <= allowed
        return [~(one & is_rounding) for one in swapped]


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
