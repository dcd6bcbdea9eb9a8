"""One tie is likely in a set of any size, and a sample that is a single class number cannot show it."""

from paritygate.pipeline._support.arrays import Array
from paritygate.pipeline.gate.allowances.base import Allowance, LostIds


def forgives(lost: LostIds) -> Array | None:
    allows_ties = lost.limits.get("min_agreement", 0) < 1 and lost.limits["tie_margin"] > 0
    return lost.found if allows_ties and lost.found.sum() == 1 else None


RULE = Allowance("single_id", "the only changed id of a whole set", LostIds, forgives)
