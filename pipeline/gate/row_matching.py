"""Pairing a candidate's rows with the reference's, in tables of a fixed length."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from paritygate.pipeline._support.arrays import Array, Arrays, evenly, rms
from paritygate.pipeline.gate.allowances import forgive
from paritygate.pipeline.gate.allowances.base import MovedRows, ReplacedRows
from paritygate.pipeline.gate.pair import Aligned
from paritygate.pipeline.gate.profile import SPREAD_FLOOR, Profile
from paritygate.pipeline.gate.rows.sets import RowSet, is_padding

MAX_COLUMNS = 64  # of one output; more tell rows apart no better
MAX_ROWS = 3000  # the solver's time is cubic; with more rows out of place they are compared where they stand
OTHER_CLASS = 0.3  # what it adds to a pair's cost: less than another box does
BY_CHANCE = 0.6  # of the distance between unrelated samples' rows: a match that is no closer means nothing


@dataclass
class Match:
    """For one sample, batch × rows, in the reference's order."""

    order: Array  # the candidate's row
    different: Array  # the two rows are not the same thing
    scores: Array
    got_scores: Array
    tied: Array  # they are different, and that is forgiven
    forgiven: Counter[str]


class Matcher:
    """Matches one set of rows. `profiles` and `samples` are the reference's; `limits` say when two rows differ."""

    def __init__(
        self, rows: RowSet, profiles: Mapping[str, Profile], limits: Mapping[str, float], samples: Sequence[Arrays]
    ) -> None:
        self._rows, self._profiles, self._samples = rows, profiles, samples
        self._apart, self._margin = limits["max_error"], limits["tie_margin"]

    def match(self, samples: Sequence[Aligned]) -> list[Match]:
        matches = [self._match(sample.expected, sample.got) for sample in samples]
        if self._margin and any(match.different.any() for match in matches):
            parts = zip(*((match.scores, match.got_scores, match.different) for match in matches), strict=True)
            scores, got_scores, different = map(np.concatenate, parts)
            noise = _noise_near_the_cut_off(scores, got_scores, ~different & ~is_padding(scores))
            replaced = forgive(ReplacedRows(different, scores, got_scores, noise, self._rows, self._margin))
            for rule, tied in replaced.by_rule.items():
                for match, own in zip(matches, np.split(tied, len(matches)), strict=True):
                    match.tied |= own
                    match.forgiven[rule] = int(own.sum())
        return matches

    @cached_property
    def _columns(self) -> list[tuple[list[int], Array]]:
        """For each member, the columns that are measured and their weights. Each output weighs the same."""
        found = []
        for member in self._rows.members:
            profile, ids = self._profiles[member.output], self._rows.ids.get(member.output, [])
            mean, power = (member.table(values).mean((0, 1)) for values in (profile.mean, profile.power))
            kept = evenly([column for column in range(len(mean)) if column not in ids], MAX_COLUMNS)
            units = np.sqrt(np.maximum(power - mean**2, SPREAD_FLOOR**2 * power))[kept]
            if profile.probabilities:  # a class that never fires must not decide the match by its noise
                units = np.maximum(units, rms(units))
            found.append((kept, 1 / np.where(units > 0, units, 1) / np.sqrt(len(kept) * len(self._rows.members))))
        return found

    def _features(self, outputs: Arrays) -> tuple[Array, Array]:
        """Batch × rows × values: the weighted quantities, and the ids."""
        quantities, ids = [], []
        for member, (kept, weights) in zip(self._rows.members, self._columns, strict=True):
            table, sentinels = member.table(outputs[member.output]), self._profiles[member.output].sentinels
            values = table[..., kept].astype(np.float64)
            quantities.append((values.clip(-sentinels.bound, sentinels.bound) if sentinels else values) * weights)
            ids.append(np.round(table[..., self._rows.ids.get(member.output, [])].astype(np.float64)))
        return np.concatenate(quantities, -1), np.concatenate(ids, -1)

    def _match(self, expected: Arrays, got: Arrays) -> Match:
        scores, got_scores = (np.nan_to_num(self._rows.scores(outputs)) for outputs in (expected, got))
        order, distances, other_class = self._pairs(expected, got)
        drift = rms(np.take_along_axis(got_scores, order, 1) - scores)
        moved = order != np.arange(order.shape[1])
        reordered = forgive(MovedRows(moved, not self._rows.detections, rms(got_scores - scores), 2 * drift))
        # Among many rows each finds one that is much like it, even in another image. That earns no credit.
        closeness = _closeness(distances, other_class)
        in_place = reordered.left.any() or (closeness > self._apart / 100 and closeness > BY_CHANCE * self._chance)
        if in_place:
            order, distances, other_class = self._pairs(expected, got, in_place=True)
        different = (distances > self._apart) | other_class
        got_scores, forgiven = np.take_along_axis(got_scores, order, 1), Counter() if in_place else reordered.counts
        return Match(order, different, scores, got_scores, np.zeros_like(different), forgiven)

    @cached_property
    def _chance(self) -> float:
        """How closely the rows of two unrelated samples match."""
        few = evenly(self._samples, 4)
        return float(np.median([_closeness(*self._pairs(*two)[1:]) for two in pairwise(few)] or [np.inf]))

    def _pairs(self, expected: Arrays, got: Arrays, in_place: bool = False) -> tuple[Array, Array, Array]:
        """For each of the reference's rows: its partner, their distance, and whether their ids differ."""
        (values, ids), (got_values, got_ids) = self._features(expected), self._features(got)
        batch = np.arange(len(values))[:, None]
        order = np.tile(np.arange(values.shape[1]), (len(values), 1))
        if not in_place:
            order = np.stack([self._assign(*one) for one in zip(values, ids, got_values, got_ids, strict=True)])
        distances = np.linalg.norm(got_values[batch, order] - values, axis=-1)
        return order, distances, np.asarray((got_ids[batch, order] != ids).any(-1))

    def _assign(self, values: Array, ids: Array, got_values: Array, got_ids: Array) -> Array:
        order = np.arange(len(values))
        in_place = np.linalg.norm(got_values - values, axis=1) <= self._apart / 100
        open_rows = np.flatnonzero(~(in_place & (ids == got_ids).all(1)))
        if 1 < len(open_rows) <= MAX_ROWS:
            from scipy.optimize import linear_sum_assignment  # slow to import, and most outputs have no rows
            from scipy.spatial.distance import cdist

            # With the root, one row that has no partner cannot push a chain of others off theirs.
            costs = np.sqrt(cdist(values[open_rows], got_values[open_rows]))
            if ids.size:
                costs += OTHER_CLASS * (cdist(ids[open_rows], got_ids[open_rows], "hamming") > 0)
            order[open_rows] = open_rows[linear_sum_assignment(costs)[1]]
        return order


def _closeness(distances: Array, other_class: Array) -> float:
    """Of the better pairs, since a correct int8 build may replace most of the faint rows."""
    return float(np.quantile(distances + OTHER_CLASS**2 * other_class, 0.25))


def _noise_near_the_cut_off(scores: Array, got: Array, same: Array) -> Array:
    """For each table, the RMS change in the lowest third of its scores, or in that of all tables if that is larger."""
    low = same & (scores <= np.quantile(scores, 1 / 3, axis=1, keepdims=True))
    counted = low if low.any() else same
    squares = np.where(counted, got - scores, 0) ** 2
    own, pooled = squares.sum(1) / np.maximum(counted.sum(1), 1), squares.sum() / max(counted.sum(), 1)
    return np.sqrt(np.maximum(own, pooled))[:, None]
