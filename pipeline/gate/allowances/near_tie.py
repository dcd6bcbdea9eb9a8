"""A decision may change where the reference itself nearly decided otherwise. Each kind measures its own nearness."""

from paritygate.pipeline._support.arrays import Array
from paritygate.pipeline.gate.allowances.base import Allowance, ChangedDecisions


def forgives(changes: ChangedDecisions) -> Array:
    return changes.near_tie


RULE = Allowance("near_tie", "decisions that changed where the reference was near a tie", ChangedDecisions, forgives)
