"""Ids do not show which of them were near a tie, so a sample may change in a share `tie_margin` of them.

Changes that follow a pattern still fail `max_systematic_error`, which takes no notice of this rule.
"""

import numpy as np

from paritygate.pipeline._support.arrays import Array
from paritygate.pipeline.gate.allowances.base import Allowance, ChangedIds

ALWAYS_LIKELY = 2  # however small its foreground, a large sample may have this many ties


def forgives(changes: ChangedIds) -> Array | None:
    allowed = max(changes.margin * changes.foreground, min(changes.margin * changes.found.size, ALWAYS_LIKELY))
    return changes.may_tie if np.count_nonzero(changes.found) <= allowed else None


RULE = Allowance("few_ids", "ids that changed in a sample with few changes", ChangedIds, forgives)
