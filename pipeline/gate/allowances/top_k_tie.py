"""A row of a top-k may give way to another if both scores lie within noise of the cut-off.

The reference's rows just above the cut-off show how many are likely to lie just below it. Many more replaced rows than
that, such as a last row that is always wrong, are a fault.
"""

import numpy as np

from paritygate.pipeline._support.arrays import Array
from paritygate.pipeline.gate.allowances.base import Allowance, ReplacedRows
from paritygate.pipeline.gate.rows.sets import PADDING, is_padding
from paritygate.pipeline.gate.statistics import SPARE_TIES

TIE_WIDTH, CROWD_WIDTH = 10, 2  # in multiples of the scores' noise near the cut-off


def forgives(replaced: ReplacedRows) -> Array | None:
    scores, got, padding = replaced.scores, replaced.got_scores, is_padding(replaced.scores)
    is_padded = np.asarray(padding.any(1))
    # The lowest score of all shows the threshold that cut the padded tables.
    cutoff = np.where(is_padded, scores[~padding].min(), scores.min(1))[:, None]
    width = TIE_WIDTH * (replaced.noise + np.spacing(np.abs(cutoff).astype(np.float32)))
    got_near = (np.abs(got - cutoff) <= width) | (np.isin(got, PADDING) & is_padded.any())
    tied = replaced.found & (scores <= cutoff + width) & got_near
    crowd = np.sum(~padding & (scores <= cutoff + CROWD_WIDTH * replaced.noise)) - np.sum(~is_padded)
    return tied if np.sum(tied) <= SPARE_TIES + crowd else None


RULE = Allowance("top_k_tie", "rows that gave way to others at the cut-off of a top-k", ReplacedRows, forgives)
