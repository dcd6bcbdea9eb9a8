"""A row after NMS may come or go if it scores near the threshold, or no more than the last row of a full list."""

import numpy as np

from paritygate.pipeline._support.arrays import Array
from paritygate.pipeline.gate.allowances.base import Allowance, UnpairedRows


def forgives(rows: UnpairedRows) -> Array:
    own, other, cuts = rows.own, rows.other, rows.cuts
    if not cuts.has_scores:  # NMS gives the best first
        return np.arange(len(own)) == len(own) - 1
    near = (own.scores <= cuts.threshold + rows.width) & (own.scores >= cuts.lowest_threshold - rows.width)
    if len(own) <= len(other) == cuts.longest:
        near |= own.scores <= other.scores.min() + rows.width
    return near


RULE = Allowance("threshold_tie", "rows after NMS that came or went at the score's cut-off", UnpairedRows, forgives)
