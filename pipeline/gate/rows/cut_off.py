"""Finding the rows that only a near-tie at the cut-off has replaced.

Every array here is lists × rows, in the reference's order: the reference's scores, the scores of their partners in the
candidate, and whether the two rows are different things.
"""

import numpy as np

from paritygate.pipeline._support.arrays import Array
from paritygate.pipeline.gate.rows.sets import RowSet
from paritygate.pipeline.gate.statistics import SMALLEST_GROUP, recurring

TIE_WIDTH, CROWD_WIDTH = 10, 2  # in multiples of the scores' noise near the cut-off
SPARE_TIES = 3
DOUBTFUL = 0.5  # a detection above both this and the threshold is never taken for a tie
PADDING = (0, -1)  # the score of the rows that fill up a list which a threshold has cut


def cut_off_ties(scores: Array, got: Array, different: Array, rows: RowSet, margin: float) -> Array:
    """A different row is a tie if both scores lie within noise of the cut-off, and such ties are to be expected.

    The reference's rows just above the cut-off show how many are likely to lie just below it. Many more replaced rows
    than that, such as a last row that is always wrong, are a fault.
    """
    padding = np.isin(scores, PADDING) & (scores.max() > 0)
    is_padded = np.asarray(padding.any(1))
    # The lowest score of all shows the threshold that cut the padded lists.
    cutoff = np.where(is_padded, scores[~padding].min(), scores.min(1))[:, None]
    noise = _noise_near_the_cut_off(scores, got, ~different & ~padding)
    width = TIE_WIDTH * (noise + np.spacing(np.abs(cutoff).astype(np.float32)))
    got_near = (np.abs(got - cutoff) <= width) | (np.isin(got, PADDING) & is_padded.any())
    tied = different & (scores <= cutoff + width) & got_near
    crowd = np.sum(~padding & (scores <= cutoff + CROWD_WIDTH * noise)) - np.sum(~is_padded)
    tied &= np.sum(tied) <= SPARE_TIES + crowd
    if rows.detections:
        tied |= _other_queries(
            scores, got, different & ~tied & (np.abs(got - scores) > CROWD_WIDTH * noise), rows, margin
        )
    return tied


def _other_queries(scores: Array, got: Array, replaced: Array, rows: RowSet, margin: float) -> Array:
    """A decoder's queries may be the best k by a score that no output shows, as RT-DETR's are."""
    assert rows.detections
    if rows.ranking:  # such a query may come out at any rank, so a rank that keeps changing is a fault
        replaced = replaced & ~recurring(replaced.sum(0), len(scores), usual=True)
    # Where the graph is known to pick its queries, one that just passes the threshold may be among them.
    replaced = replaced & (np.maximum(scores, got) < max(rows.detections.threshold, DOUBTFUL * rows.are_picked))
    # Such ties crowd in a photo with flat areas, so one photo may use the share of a few.
    usual, counts = margin * scores.shape[1], replaced.sum(1, keepdims=True)
    is_within_the_set = counts.sum() <= usual * max(len(scores), SMALLEST_GROUP)
    return replaced & (counts <= usual * (SMALLEST_GROUP if is_within_the_set else 1))


def _noise_near_the_cut_off(scores: Array, got: Array, same: Array) -> Array:
    """For each list, the RMS change in the lowest third of its scores, or in that of all lists if that is larger."""
    low = same & (scores <= np.quantile(scores, 1 / 3, axis=1, keepdims=True))
    counted = low if low.any() else same
    squares = np.where(counted, got - scores, 0) ** 2
    own, pooled = squares.sum(1) / np.maximum(counted.sum(1), 1), squares.sum() / max(counted.sum(), 1)
    return np.sqrt(np.maximum(own, pooled))[:, None]
