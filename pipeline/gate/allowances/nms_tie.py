"""A row after NMS may come or go if the other side has a row that could have suppressed it.

Either their IoU is near NMS's threshold, or their scores tie, or a doubtful box has two classes that tie.
"""

import numpy as np

from paritygate.pipeline._support.arrays import Array
from paritygate.pipeline.gate.allowances.base import Allowance, UnpairedRows

DOUBTFUL = 0.6  # up to this score, another class may have scored as much for the same box


def forgives(rows: UnpairedRows) -> Array:
    own, other, cuts, noise = rows.own, rows.other, rows.cuts, rows.noise
    is_doubtful = cuts.are_probabilities & (own.scores[:, None] <= DOUBTFUL + rows.width)
    competes = own.same_class(other) | is_doubtful | (~rows.only_other & (not cuts.is_by_class))
    overlaps = own.overlaps(other)
    suppresses = competes & (overlaps >= cuts.least_iou - noise.overlap) & (overlaps > 0)
    # A row that both sides have shows its score, so it has the benefit only of the noise that was measured.
    doubt = np.where(rows.only_other, rows.width, min(noise.measured, rows.width))
    return np.asarray((suppresses & (other.scores >= own.scores[:, None] - doubt)).any(1))


RULE = Allowance("nms_tie", "rows that came, went or swapped at a tie in NMS", UnpairedRows, forgives)
