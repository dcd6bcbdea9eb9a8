"""How far a metric's drop on these samples may be from its drop on all such data.

Both sides are scored on the same subsets, each of which leaves one group of samples out: a paired jackknife. Samples
on which both sides agree give that no width at all, so the share of data that so many samples can miss is added.
"""

import math
from collections.abc import Sequence

import numpy as np

from paritygate.pipeline._support.arrays import Array

GROUPS = 40
RISK = 0.05


def subsets(count: int) -> list[Array]:
    """The positions of all the samples, and then of all but each group."""
    groups = np.random.default_rng(0).permutation(count) % GROUPS
    return [np.arange(count), *(np.flatnonzero(groups != group) for group in range(min(count, GROUPS) * (count > 1)))]


def margin(drops: Sequence[float], count: int) -> float:
    """Half the width of the interval. `drops` holds the drop on each subset that leaves a group out."""
    from scipy.special import stdtrit

    known = [drop for drop in drops if not math.isnan(drop)]
    if len(known) < 2:
        return 1.0
    error = math.sqrt((len(known) - 1) * np.var(known))
    return math.hypot(stdtrit(len(known) - 1, 1 - RISK / 2) * error, _unseen(count))


def samples_needed(half_width: float, count: int, limit: float) -> int:
    """About how many samples would bring an interval of `count` samples down to `limit` on each side."""
    spread = max(half_width**2 - _unseen(count) ** 2, 0) * count
    needed = (spread + math.hypot(spread, 2 * limit * math.log(RISK))) / (2 * limit**2)
    return int(float(f"{max(needed, count) * 1.05:.2g}"))


def _unseen(count: int) -> float:
    return 1 - RISK ** (1 / count)
