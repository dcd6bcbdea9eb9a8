"""The allowances: named rules that forgive the differences which rounding causes in a correct build.

A rule only marks differences, and never changes either side's values. The verdict counts what each one marked. To add
one, write its file, list it below, and give it a forgiven case and a fault in tests/unit/test_allowances.py.
"""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from paritygate.pipeline._support.arrays import Array
from paritygate.pipeline.gate.allowances import (
    ctc_timing,
    faint_class,
    few_ids,
    integer_rounding,
    near_tie,
    nms_tie,
    other_query,
    rank_tie,
    rounded_duration,
    row_order,
    sentinel_tie,
    sentinel_value,
    sigmoid_noise,
    silence,
    single_id,
    threshold_tie,
    top_k_tie,
)
from paritygate.pipeline.gate.allowances.base import Allowance, Differences

# A difference counts under the first rule that forgives it.
ALLOWANCES: list[Allowance[Any]] = [
    ctc_timing.RULE,
    sigmoid_noise.RULE,
    integer_rounding.RULE,
    sentinel_value.RULE,
    sentinel_tie.RULE,
    near_tie.RULE,
    rank_tie.RULE,
    few_ids.RULE,
    single_id.RULE,
    row_order.RULE,
    top_k_tie.RULE,
    other_query.RULE,
    faint_class.RULE,
    threshold_tie.RULE,
    nms_tie.RULE,
    silence.RULE,
    rounded_duration.RULE,
]
JOIN_TIE = "join_tie"  # counted by the code that runs a model in parts
DESCRIPTIONS = {rule.name: rule.description for rule in ALLOWANCES} | {
    JOIN_TIE: "near-ties between parts that `join` was given as the reference decided them"
}


@dataclass(frozen=True)
class Forgiven:
    """Some differences, split into each rule's part and what is `left` for the checks. All have one shape."""

    by_rule: dict[str, Array]
    left: Array

    @property
    def counts(self) -> Counter[str]:
        return Counter({name: int(np.count_nonzero(part)) for name, part in self.by_rule.items()})


def forgive(differences: Differences) -> Forgiven:
    """Offers the differences to each rule for their type, in turn."""
    by_rule, left = {}, differences.found
    for rule in ALLOWANCES if left.any() else ():
        if (
            isinstance(differences, rule.takes)
            and (part := rule.forgives(replace(differences, found=left))) is not None
        ):
            by_rule[rule.name], left = (left & part, left & ~part) if left.dtype == bool else (part, left - part)
    return Forgiven(by_rule, left)
