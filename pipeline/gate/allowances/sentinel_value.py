"""A sentinel may come out as the nearest value that the candidate's precision holds, such as -65504 for -1e9."""

from paritygate.pipeline._support.arrays import Array
from paritygate.pipeline.gate.allowances.base import Allowance, ChangedSentinels
from paritygate.pipeline.gate.sentinels import are_alike


def forgives(changes: ChangedSentinels) -> Array:
    on_both_sides = changes.sentinels.at(changes.expected) & changes.sentinels.at(changes.got)
    return on_both_sides & are_alike(changes.expected, changes.got, changes.tolerance)


RULE = Allowance("sentinel_value", "sentinels that were rounded, clipped or overflowed", ChangedSentinels, forgives)
