"""A decoder's queries may be the best k by a score that no output shows, as RT-DETR's are.

A tie in that score replaces a row at any rank. So a share `tie_margin` of the faint detections may be other ones.
"""

import numpy as np

from paritygate.pipeline._support.arrays import Array
from paritygate.pipeline.gate.allowances.base import Allowance, ReplacedRows
from paritygate.pipeline.gate.statistics import SMALLEST_GROUP, recurring

BEYOND_NOISE = 2  # times the noise: a row whose score moved less is the same query, with a wrong box
DOUBTFUL = 0.5  # where the graph is known to pick its queries, one that scores up to this may be among them


def forgives(replaced: ReplacedRows) -> Array | None:
    rows, scores, got = replaced.rows, replaced.scores, replaced.got_scores
    if not rows.detections or rows.are_picked is False:
        return None
    faint = np.maximum(scores, got) < max(rows.detections.threshold, DOUBTFUL if rows.are_picked else 0)
    others = replaced.found & (np.abs(got - scores) > BEYOND_NOISE * replaced.noise)
    if rows.ranking:  # a rank that keeps changing is a fault
        others &= ~recurring(others.sum(0), len(scores), usual=True)
    others &= faint
    # Such ties crowd in an image with flat areas, so one image may use the share of a few.
    usual, counts = replaced.margin * scores.shape[1], others.sum(1, keepdims=True)
    is_within_the_set = counts.sum() <= usual * max(len(scores), SMALLEST_GROUP)
    return others & (counts <= usual * (SMALLEST_GROUP if is_within_the_set else 1))


RULE = Allowance("other_query", "faint detections from other queries of a decoder", ReplacedRows, forgives)
