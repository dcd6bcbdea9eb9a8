"""What the reference's lists show of the cuts that made them: the score threshold, the top-k and NMS's IoU."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from paritygate.pipeline._support.arrays import Array, rms
from paritygate.pipeline.gate.boxes import Boxes
from paritygate.pipeline.gate.rows.layout import DEFAULT_THRESHOLD
from paritygate.pipeline.gate.statistics import SPARE_TIES

USUAL_IOU = 0.3, 0.75  # the thresholds that NMS is taken to have where the reference's rows do not show its own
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


class Cuts:
    """Estimated from the reference's `lists`. `stated` is the user's score threshold, if they give one."""

    def __init__(self, lists: Sequence[Boxes], stated: float | None, has_scores: bool) -> None:
        scores = np.sort(np.concatenate([one.scores for one in lists]))
        self.has_scores, self.longest = has_scores, max(map(len, lists))
        self.are_probabilities = bool(has_scores and scores[0] >= 0 and scores[-1] <= 1)
        self.unit = 1.0 if self.are_probabilities else float(np.ptp(scores)) or 1.0
        self.threshold = self.lowest_threshold = scores[0] if stated is None else min(scores[0], stated)
        if stated is None or stated > scores[0]:  # it lies somewhere below the lowest score
            self.lowest_threshold = min(scores[0] - 2 * np.ptp(scores[:_EXTREMES]), DEFAULT_THRESHOLD * self.unit)
        self._range = scores[-1] - self.threshold
        alike, unlike = (np.concatenate([_kept_overlaps(one, same) for one in lists]) for same in (True, False))
        self.is_by_class = unlike.max(initial=0) > max(alike.max(initial=0), USUAL_IOU[0]) + _CROWDED
        largest = np.sort(np.concatenate([np.zeros(_EXTREMES), alike, [] if self.is_by_class else unlike]))
        top, spacing = largest[-1], np.ptp(largest[-_EXTREMES:])
        is_shown = largest[-_EXTREMES] > 0
        self.least_iou = top if is_shown and spacing < _CROWDED else max(top, USUAL_IOU[0])
        self.most_iou = max(self.least_iou, min(top + 2 * spacing if is_shown else 1, USUAL_IOU[1]))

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

    def likely_ties(self, lists: Sequence[Boxes], noise: Noise) -> tuple[int, int]:
        """How many rows of these reference lists may go at the score's cut-off, and how many in NMS. As many may come.

        The rows that have just made a cut show how many have just missed it.
        """
        from scipy.stats import poisson

        at_the_cut = in_nms = 0
        for one in lists:
            near = one.scores <= self.threshold + noise.likely
            if len(one) == self.longest:
                near[:-1] |= one.scores[:-1] <= one.scores.min() + noise.likely
            at_the_cut += int(near.sum()) if self.has_scores else 0
            in_nms += int((np.triu(self.rivals(one)) > max(self.least_iou - noise.overlap, 0)).sum())
        total = sum(map(len, lists))
        by_chance = int(poisson.ppf(0.999, total * (noise.swaps if self.has_scores else noise.usual / 2)))
        at_the_cut += 0 if self.has_scores else by_chance
        return noise.spare + at_the_cut, noise.spare + in_nms // 2 + by_chance

    def rivals(self, found: Boxes) -> Array:
        """The IoU of each two rows of which NMS could have dropped one, and 0 for the others."""
        compete = found.same_class(found) | (not self.is_by_class)
        return found.overlaps(found) * (compete & ~np.eye(len(found), dtype=bool))


def _kept_overlaps(found: Boxes, same_class: bool) -> Array:
    overlaps = np.triu(found.overlaps(found) * (found.same_class(found) == same_class), 1)
    return overlaps[overlaps > 0]
