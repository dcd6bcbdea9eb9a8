"""Choosing the samples that a slow place runs: the hardest, as many as its budget holds."""

import itertools
from collections.abc import Mapping, Sequence

from paritygate.pipeline._support.arrays import FP16_MAX
from paritygate.pipeline.places.emulator.budget import BUDGET
from paritygate.schemas.records import SampleLoad

LEAST_WORK = BUDGET / 200  # of any sample, however small the model
LEAST_CALL = BUDGET / 6000  # what the emulated Python spends around any call, however small the network
WORTH_A_PROCESS = BUDGET / 8  # less takes no longer than starting another emulator
WHEN_IN_DOUBT = 4  # budgets, where the screen fails and the emulator may show that to be a false alarm
_NEAR_OVERFLOW, _MERE_NOISE = FP16_MAX / 4, 0.1


def hardest_first(errors: Mapping[int, float], loads: Mapping[int, SampleLoad]) -> list[int]:
    """The samples of `errors`, taken in turn by the screen's error, by nearness to overflow, and to underflow.

    The last two find what the screen cannot: sums inside a layer. Those grow with the input, so the hardest sample of
    each size comes early.
    """
    rankings = [
        sorted(errors, key=lambda index: (-errors[index], -loads[index].loudest)),
        sorted(errors, key=lambda index: -loads[index].loudest),
        sorted(errors, key=lambda index: loads[index].quietest),
    ]
    if loads[rankings[1][0]].loudest > _NEAR_OVERFLOW and errors[rankings[0][0]] < _MERE_NOISE:
        rankings[:2] = rankings[1], rankings[0]
    ranked = list(dict.fromkeys(itertools.chain(*zip(*rankings, strict=True))))
    of_each_size = {loads[index].work: index for index in reversed(ranked)}
    return list(dict.fromkeys([ranked[0], *(of_each_size[work] for work in sorted(of_each_size)[::-1]), *ranked]))


def within_budget(ranked: Sequence[int], work: Mapping[int, float], budget: float) -> list[int]:
    """As many of the first samples as the budget holds, and at least one."""
    spent = itertools.accumulate(max(work[index], LEAST_WORK) for index in ranked)
    return list(ranked[: max(sum(total <= budget for total in spent), 1)])
