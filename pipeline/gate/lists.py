"""Lists of boxes after NMS, whose number of rows changes with the data. Rows are paired by their overlap."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from paritygate.pipeline._support.arrays import Array, Arrays, Lazy
from paritygate.pipeline.gate.allowances import Forgiven, forgive, nms_tie, threshold_tie
from paritygate.pipeline.gate.allowances.base import MovedRows, UnpairedRows
from paritygate.pipeline.gate.boxes import Boxes
from paritygate.pipeline.gate.pair import Aligned
from paritygate.pipeline.gate.profile import SPREAD_FLOOR
from paritygate.pipeline.gate.rows.list_columns import find_columns
from paritygate.pipeline.gate.rows.list_cuts import Cuts, Noise
from paritygate.pipeline.gate.sequences import Sequences, Shapes
from paritygate.pipeline.gate.statistics import NOISE_TAIL
from paritygate.schemas.params import Output

LEAST_COLUMNS = 4  # a box's; narrower rows are too alike to be paired, and their order may be what matters
MOST_COLUMNS = 64  # with a pose or a mask's weights; wider rows are frames or tokens, unless declared otherwise
# Two rows of one class are the same thing at this IoU, or, however small their boxes, this near in the columns' spread.
_SAME_OVERLAP, _SAME_DISTANCE = 0.5, 0.1
_LEAST_SWAP = 0.01  # in the same unit: boxes that are nearer count as one box with noise
_WAYS = "lost", "added"  # of a row that only the reference has, and only the candidate
_TIES = {threshold_tie.RULE.name: "at the score's cut-off", nms_tie.RULE.name: "at ties in NMS"}


@dataclass
class PairedRows:
    """One sample's lists. Each tuple holds the reference's side, then the candidate's."""

    sides: tuple[Boxes, Boxes]
    partners: tuple[Array, Array]  # the places of the paired rows
    distances: Array  # between the boxes of each pair
    overlaps: Array  # their IoU
    moves: Array  # of its score

    def alone(self, side: int, pairs: Array | slice = slice(None)) -> Array:
        """For each row of that side, whether it is in none of those pairs."""
        alone = np.ones(len(self.sides[side]), bool)
        alone[self.partners[side][pairs]] = False
        return alone


class Lists(Sequences):
    """The reference's outputs that vary in length, read as boxes. Use it only if `are_boxes`.

    For lists that are padded to a fixed length, `unpadded` takes a sample's padding off, and `shapes` are without it.
    """

    def __init__(
        self,
        samples: Sequence[Arrays],
        shapes: Sequence[Shapes],
        kinds: Mapping[str, Output],
        unpadded: Callable[[Arrays], Arrays] = dict,
    ) -> None:
        super().__init__(shapes)
        self._unpadded, self.are_boxes = unpadded, False
        widths = {name: int(np.prod(np.delete(shapes[0][name], axis))) for name, axis in self.axes.items()}
        declared = [one for one in kinds.values() if one.kind == "detections"]
        if self.share_their_rows and LEAST_COLUMNS <= sum(widths.values()) <= (np.inf if declared else MOST_COLUMNS):
            tables = [self._rows(sample) for sample in samples]
            self.columns = find_columns(tables, widths, kinds)
            self.are_boxes = bool(declared) or self.columns.is_evident
        if self.are_boxes:
            lists = [self.columns.read(table) for table in tables]
            corners = np.concatenate([one.corners for one in lists])
            self._spread = np.maximum(corners.std(0), SPREAD_FLOOR * np.abs(corners).mean(0)) + 1e-12
            threshold = next((one.threshold for one in declared if one.threshold is not None), None)
            self.cuts = Cuts(lists, threshold, bool(self.columns.scores))

    def fits(self, name: str, shape: tuple[int, ...], expected: tuple[int, ...], sample: Arrays) -> bool:
        """All of a list's outputs must also have the same number of rows."""
        counts = {sample[one].shape[at : at + 1] for one, at in self.axes.items() if one in sample}
        return super().fits(name, shape, expected, sample) and (name not in self.axes or len(counts) == 1)

    def align(
        self, expected: Sequence[Arrays], got: Sequence[Arrays], labels: Sequence[str], limits: Mapping[str, float]
    ) -> tuple[Sequence[Aligned], list[str]]:
        """Each sample with its rows in their partners' places, and the problems of the rows that have no partner."""
        samples = [self.pair(one, other) for one, other in zip(expected, got, strict=True)]
        distances = np.concatenate([one.distances for one in samples])
        reach = max(NOISE_TAIL * np.median(distances) if len(distances) else 0, _LEAST_SWAP)
        near = distances <= reach  # the other pairs may be two boxes of one thing, whose scores say nothing
        moves, overlaps = (np.concatenate([getattr(one, key) for one in samples]) for key in ("moves", "overlaps"))
        noise = self.cuts.noise(moves[near], overlaps[near], limits["tie_margin"], limits["max_error"])
        likely = dict(zip(_TIES, self.cuts.likely_ties([one.sides[0] for one in samples], noise), strict=True))
        ties = [[self._ties(one, side, noise.most, noise) for side in (0, 1)] for one in samples]
        counts = [sum((one[side].counts for one in ties), Counter[str]()) for side in (0, 1)]
        spare = {rule: likely[rule] - max(side[rule] for side in counts) for rule in _TIES}
        orders = [self._order(one, noise) for one in samples]
        problems = [*_unforgiven_rows(samples, ties, labels, self.cuts.has_scores)] + [
            f"has {side[rule]} rows {way} {where}, where rounding explains {likely[rule]}"
            for rule, where in _TIES.items()
            for way, side in zip(_WAYS, counts, strict=True)
            if side[rule] > likely[rule]
        ]
        problems += ["is not sorted"] * any(one.left.any() for one in orders)
        swaps = [self._swaps(one, reach, noise) for one in samples]
        may_swap = sum(map(np.sum, swaps)) <= spare[nms_tie.RULE.name]

        def believed(lost: Forgiven, added: Forgiven) -> Counter[str]:
            """A rule that would forgive more rows than are likely in the set forgives none."""
            return Counter({rule: count for rule, count in (lost.counts + added.counts).items() if spare[rule] >= 0})

        @cache
        def summary(at: int) -> tuple[Array, float, Counter[str]]:
            rows, swapped = samples[at], swaps[at] & may_swap
            partners = np.full(len(rows.sides[0]), -1)
            partners[rows.partners[0][~swapped]] = rows.partners[1][~swapped]
            # A row that ties only at the widest that noise reaches is no problem, but still counts in the error.
            close = believed(*(self._ties(rows, side, noise.usual, noise) for side in (0, 1)))
            wrong = rows.alone(0).sum() + rows.alone(1).sum() - close.total()
            forgiven = believed(*ties[at]) + orders[at].counts + Counter({nms_tie.RULE.name: int(swapped.sum())})
            return partners, wrong / max(*map(len, rows.sides), 1), forgiven

        def aligned(at: int) -> Aligned:
            partners, share_wrong, forgiven = summary(at)
            sample = self._aligned(expected[at], got[at], dict.fromkeys(self.axes, partners))
            for name in self.axes:
                sample.unpaired_error[name], sample.forgiven[name] = share_wrong, forgiven.copy()
            return sample

        return Lazy(range(len(samples)), aligned), [f'output "{next(iter(self.axes))}" {one}' for one in problems]

    def pair(self, expected: Arrays, got: Arrays) -> PairedRows:
        """Pairs the rows of one sample that have the same class and about the same box."""
        from scipy.optimize import linear_sum_assignment
        from scipy.spatial.distance import cdist

        tables = (np.nan_to_num(self._rows(one), posinf=0, neginf=0) for one in (expected, got))
        mine, theirs = map(self.columns.read, tables)
        apart, overlaps = cdist(mine.corners / self._spread, theirs.corners / self._spread) / 2, mine.overlaps(theirs)
        alike = mine.same_class(theirs) & ((overlaps >= _SAME_OVERLAP) | (apart <= _SAME_DISTANCE))
        moves = np.abs(mine.scores[:, None] - theirs.scores)
        # With the root, one row that has no partner cannot push a chain of others off theirs.
        costs = np.minimum(np.sqrt(apart + moves / self.cuts.unit), 1)
        rows, partners = linear_sum_assignment(np.where(alike, costs, 1.01))
        pairs = rows[alike[rows, partners]], partners[alike[rows, partners]]
        return PairedRows((mine, theirs), pairs, apart[pairs], overlaps[pairs], moves[pairs])

    def _rows(self, sample: Arrays) -> Array:
        """Rows × the values of all the list's outputs."""
        sample = self._unpadded(sample)
        moved = [np.moveaxis(sample[name], axis, 0) for name, axis in self.axes.items()]
        return np.hstack([one.reshape(len(one), np.prod(one.shape[1:], dtype=int)) for one in moved], dtype=float)

    def _ties(
        self, sample: PairedRows, side: int, width: float, noise: Noise, pairs: Array | slice = slice(None)
    ) -> Forgiven:
        """What the rules make of that side's rows which are in none of `pairs`."""
        own, alone = sample.sides[side], sample.alone(side, pairs)
        if not alone.any():
            return Forgiven({}, alone)
        # NMS would have dropped a duplicate, so no tie explains one.
        duplicates = alone & (self.cuts.rivals(own) > self.cuts.most_iou + noise.overlap).any(1)
        other = sample.sides[1 - side], sample.alone(1 - side, pairs)
        ties = forgive(UnpairedRows(alone & ~duplicates, own, *other, width, self.cuts, noise))
        return Forgiven(ties.by_rule, ties.left | duplicates)

    def _swaps(self, sample: PairedRows, reach: float, noise: Noise) -> Array:
        """The pairs in which NMS has kept either of two boxes whose scores tie."""
        far = (sample.distances > reach) | (sample.moves > noise.usual)
        for side in 0, 1:
            far &= (
                ~self._ties(sample, side, noise.usual, noise, ~far).left[sample.partners[side]] if far.any() else False
            )
        return far

    def _order(self, sample: PairedRows, noise: Noise) -> Forgiven:
        rise = float(np.diff(sample.sides[1].scores).max(initial=0))
        moved = np.sort(sample.partners[1]) != sample.partners[1]
        is_sorted = self.columns.is_sorted
        return forgive(MovedRows(np.append(moved, is_sorted and rise > noise.usual), is_sorted, rise, noise.usual))


def _unforgiven_rows(
    samples: Sequence[PairedRows], ties: list[list[Forgiven]], labels: Sequence[str], has_scores: bool
) -> Iterator[str]:
    for side, way in enumerate(_WAYS):
        rows = [(score, at) for at, one in enumerate(samples) for score in one.sides[side].scores[ties[at][side].left]]
        if rows:
            score, at = max(rows)
            best = f"; the best scores {score:.3g} on {labels[at]}" if has_scores else ""
            where = f"in {len({at for _, at in rows})} of {len(samples)} samples"
            count = "1 row" if len(rows) == 1 else f"{len(rows)} rows"
            yield f"has {count} {way} {where}, away from its threshold and from any tie in NMS{best}"
