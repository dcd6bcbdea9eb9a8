"""The ties at which rounding adds a row to a list after NMS, or takes one away.

A row that only one side has is at a tie if the other side shows why it lacks it: the row's score is at the threshold,
that list is full, or that list has a row that would suppress it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from paritygate.pipeline._support.arrays import Array, rms
from paritygate.pipeline.gate.rows.cut_off import SPARE_TIES
from paritygate.pipeline.gate.rows.layout import DEFAULT_THRESHOLD
from paritygate.pipeline.gate.rows.list_columns import Found

NO_TIE, AT_THE_CUT, IN_NMS = range(3)
USUAL_NMS = 0.3, 0.75  # the IoU thresholds that NMS is taken to have where the reference's rows do not show its own
_DOUBTFUL = 0.6  # up to this score, another class may have scored as much for the same box
_EXTREMES = 8  # values that show how far beyond the last of them a threshold may lie
_CROWDED = 0.05  # so many IoUs within this of the largest are held down by a threshold
_SPARE_PER_MARGIN = 150  # fp32 gets one tie beyond what the reference makes likely, and other precisions all spare ones
_SWAPS_PER_NOISE = 3  # the share of the rows that may swap, in multiples of the scores' noise


@dataclass(frozen=True)
class Noise:
    """How far from a tie a row of one build may be. Its paired rows show that."""

    measured: float  # a score moves this far as a rule; the next three are no less than `tie_margin`
    likely: float  # it often moves this far,
    usual: float  # seldom further than this,
    most: float  # and never further than this
    overlap: float  # how far an IoU moves
    swaps: float  # the share of the rows that may give way to one that overlaps them
    spare: int  # ties beyond those that the reference makes likely


class Ties:
    """What the reference's `lists` show of the cuts that made them. `threshold` is the user's, if they state one."""

    def __init__(self, lists: Sequence[Found], threshold: float | None, has_scores: bool) -> None:
        scores = np.sort(np.concatenate([one.scores for one in lists]))
        self._has_scores, self._longest = has_scores, max(map(len, lists))
        self._are_probabilities = bool(has_scores and scores[0] >= 0 and scores[-1] <= 1)
        self.unit = 1.0 if self._are_probabilities else float(np.ptp(scores)) or 1.0
        self._cut = self._lowest_cut = scores[0] if threshold is None else min(scores[0], threshold)
        if threshold is None or threshold > scores[0]:  # it lies somewhere below the lowest score
            self._lowest_cut = min(scores[0] - 2 * np.ptp(scores[:_EXTREMES]), DEFAULT_THRESHOLD * self.unit)
        self._range = scores[-1] - self._cut
        alike, unlike = (np.concatenate([_kept_overlaps(one, same) for one in lists]) for same in (True, False))
        self._is_by_class = unlike.max(initial=0) > max(alike.max(initial=0), USUAL_NMS[0]) + _CROWDED
        largest = np.sort(np.concatenate([np.zeros(_EXTREMES), alike, [] if self._is_by_class else unlike]))
        top, spacing = largest[-1], np.ptp(largest[-_EXTREMES:])
        is_shown = largest[-_EXTREMES] > 0
        self._least_nms = top if is_shown and spacing < _CROWDED else max(top, USUAL_NMS[0])
        self._most_nms = max(self._least_nms, min(top + 2 * spacing if is_shown else 1, USUAL_NMS[1]))

    def noise(self, moves: Array, overlaps: Array, margin: float, max_error: float) -> Noise:
        """From the change in each paired row's score, and the IoU of its two boxes."""
        least, typical = margin * self.unit, rms(moves)
        usual = max(least, min(4 * typical, self._range / 4))
        return Noise(
            measured=typical,
            likely=max(least, min(3 * typical, usual)),
            usual=usual,
            most=max(usual, min(2 * np.abs(moves).max(initial=0), self._range / 2)),
            overlap=max(margin, 3 * (1 - float(np.median(overlaps))) if len(overlaps) else 0),
            swaps=min(_SWAPS_PER_NOISE * typical / self.unit, max_error / 2),
            spare=min(math.ceil(_SPARE_PER_MARGIN * margin), SPARE_TIES),
        )

    def of(self, own: Found, other: Found, lacks: Array, width: float, noise: Noise) -> Array:
        """For each row of `own`, the tie by which `other` may lack it. `lacks` marks the rows that only `other` has."""
        if self._has_scores:
            at_the_cut = (own.scores <= self._cut + width) & (own.scores >= self._lowest_cut - width)
            if len(own) <= len(other) == self._longest:
                at_the_cut |= own.scores <= other.scores.min() + width
        else:  # NMS gives the best first
            at_the_cut = np.arange(len(own)) == len(own) - 1
        is_doubtful = self._are_probabilities & (own.scores[:, None] <= _DOUBTFUL + width)
        competes = own.same_class(other) | is_doubtful | (~lacks & (not self._is_by_class))
        overlaps = own.overlaps(other)
        suppresses = competes & (overlaps >= self._least_nms - noise.overlap) & (overlaps > 0)
        # A row that both sides have shows its score, so it has the benefit only of the noise that was measured.
        outranks = other.scores >= own.scores[:, None] - np.where(lacks, width, min(noise.measured, width))
        is_suppressed = (suppresses & outranks).any(1)
        is_a_duplicate = (self._rivals(own) > self._most_nms + noise.overlap).any(1)
        return np.select([is_a_duplicate, at_the_cut, is_suppressed], [NO_TIE, AT_THE_CUT, IN_NMS], NO_TIE)

    def allowed(self, lists: Sequence[Found], noise: Noise) -> dict[int, int]:
        """By tie, how many rows of these reference lists may go, and as many may come.

        The rows that have just made a cut show how many have just missed it.
        """
        from scipy.stats import poisson

        at_the_cut = in_nms = 0
        for one in lists:
            near = one.scores <= self._cut + noise.likely
            if len(one) == self._longest:
                near[:-1] |= one.scores[:-1] <= one.scores.min() + noise.likely
            at_the_cut += int(near.sum()) if self._has_scores else 0
            in_nms += int((np.triu(self._rivals(one)) > max(self._least_nms - noise.overlap, 0)).sum())
        total = sum(map(len, lists))
        by_chance = int(poisson.ppf(0.999, total * (noise.swaps if self._has_scores else noise.usual / 2)))
        at_the_cut += 0 if self._has_scores else by_chance
        return {AT_THE_CUT: noise.spare + at_the_cut, IN_NMS: noise.spare + in_nms // 2 + by_chance}

    def _rivals(self, found: Found) -> Array:
        """The IoU of each two rows of which NMS could have dropped one, and 0 for the others."""
        compete = found.same_class(found) | (not self._is_by_class)
        return found.overlaps(found) * (compete & ~np.eye(len(found), dtype=bool))


def _kept_overlaps(found: Found, same_class: bool) -> Array:
    overlaps = np.triu(found.overlaps(found) * (found.same_class(found) == same_class), 1)
    return overlaps[overlaps > 0]
