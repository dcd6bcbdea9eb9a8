"""Choosing the samples that the emulator runs. The budget is in multiply-adds, so any computer chooses the same."""

import itertools
from collections.abc import Mapping

from paritygate.pipeline._support.arrays import FP16_MAX
from paritygate.pipeline.places.emulator.budget import BUDGET
from paritygate.schemas.records import SampleLoad

LEAST_WORK = BUDGET / 200  # of any sample, however small the model
WHEN_IN_DOUBT = 4  # budgets, where the screen fails and the emulator may show that to be a false alarm
_NEAR_OVERFLOW, _MERE_NOISE = FP16_MAX / 4, 0.1


def hardest_first(errors: Mapping[int, float], strains: Mapping[int, SampleLoad]) -> list[int]:
    """The samples of `errors`, taken in turn by the screen's error, by nearness to overflow, and to underflow.

    The last two find what the screen cannot: sums inside a layer. Those grow with the input, so the hardest sample of
    each size comes early.
    """
    rankings = [
        sorted(errors, key=lambda index: (-errors[index], -strains[index].loudest)),
        sorted(errors, key=lambda index: -strains[index].loudest),
        sorted(errors, key=lambda index: strains[index].quietest),
    ]
    if strains[rankings[1][0]].loudest > _NEAR_OVERFLOW and errors[rankings[0][0]] < _MERE_NOISE:
        rankings[:2] = rankings[1], rankings[0]
    ranked = list(dict.fromkeys(itertools.chain(*zip(*rankings, strict=True))))
    of_each_size = {strains[index].work: index for index in reversed(ranked)}
    return list(dict.fromkeys([ranked[0], *(of_each_size[work] for work in sorted(of_each_size)[::-1]), *ranked]))


def within_budget(ranked: list[int], strains: Mapping[int, SampleLoad], budgets: int = 1) -> list[int]:
    """As many of the first samples as that many budgets hold, and at least one."""
    spent = itertools.accumulate(max(strains[index].work, LEAST_WORK) for index in ranked)
    return ranked[: max(sum(total <= budgets * BUDGET for total in spent), 1)]
