"""A value may be a sentinel on one side only, where the threshold that makes it one was a near-tie.

Such a value is at the very end of its sample's range, as after top-k filtering, or is a pixel on the border of a region
such as the sky. More than a few in one sample are no tie.
"""

import numpy as np

from paritygate.pipeline._support.arrays import Array
from paritygate.pipeline.gate.allowances.base import Allowance, ChangedSentinels
from paritygate.pipeline.gate.sentinels import are_alike

SMALLEST_MAP = 8  # the side from which two axes are taken for an image


def forgives(changes: ChangedSentinels) -> Array | None:
    expected, got, sentinels = changes.expected, changes.got, changes.sentinels
    hidden = sentinels.at(expected)
    flipped = hidden != sentinels.at(got)
    if hidden.all() or not 0 < np.count_nonzero(flipped) <= max(2, changes.margin / 4 * flipped.size):
        return None
    sentinel, plain = np.where(hidden, expected, got)[flipped], np.where(hidden, got, expected)[flipped]
    end = np.where(sentinel > 0, expected[~hidden].max(), expected[~hidden].min())
    near = np.abs(plain - end) <= changes.margin * changes.yardstick
    if hidden.ndim > 1 and min(hidden.shape[-2:]) >= SMALLEST_MAP:
        border = np.any([hidden != np.roll(hidden, step, axis) for step in (1, -1) for axis in (-1, -2)], axis=0)
        near |= border[flipped] & (sentinel > 0)
    flipped[flipped] = near & are_alike(sentinels.levels[:, None], sentinel, changes.tolerance + 0.01).any(0)
    return flipped


RULE = Allowance("sentinel_tie", "values that gained or lost a sentinel at a near-tie", ChangedSentinels, forgives)
