"""Finding the fewest layers to keep in fp32, on a runtime that has a switch for each."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from paritygate.pipeline._support.arrays import Arrays, select
from paritygate.pipeline.backends.base import LayerError
from paritygate.pipeline.gate.limits import merged_limits
from paritygate.pipeline.gate.reference import Reference
from paritygate.pipeline.gate.runs import errors_by_sample, judge_run
from paritygate.pipeline.places.session import Session

if TYPE_CHECKING:
    from paritygate.pipeline.backends.ncnn.screen_worker import Worker

MAX_TRIALS = 200  # after that, the layers that are still undecided stay in fp32
SAMPLES_PER_ROUND, ROUNDS = 4, 3
ROUNDING = 0.003  # a layer's own error on an Arm CPU, up to which there is nothing to gain


def by_screen(
    screen: "Session[Worker]",
    samples: Sequence[Arrays],
    indices: list[int],
    references: list[Reference],
    kept: set[str],
) -> set[str]:
    """Adds to `kept` the layers around values that fp16 cannot hold, and then what else the screen needs to pass.

    `screen` holds the float build. It is held to this computer's fp16 limits, which leaves room for a phone's sums.
    """
    layers = screen.remote.layers()
    limits = merged_limits("fp16")

    def errors(names: set[str]) -> dict[int, float]:
        screen.remote.keep_in_fp32(names)
        return {index: errors_by_sample(references, [screen.run(samples[index])], [index])[index] for index in indices}

    def is_right(names: set[str]) -> bool:
        screen.remote.keep_in_fp32(names)
        return judge_run(references, [screen.run(one) for one in select(samples, hardest)], hardest, limits).passed

    errors({name for name, _ in layers})
    kept, hardest = kept | screen.remote.at_risk(), list[int]()
    for _ in range(ROUNDS):
        found = errors(kept)
        hardest = list(dict.fromkeys(hardest + sorted(found, key=lambda at: -found[at])[:SAMPLES_PER_ROUND]))
        if is_right(kept) or not is_right({name for name, _ in layers}):
            break
        # Those with weights are let go first, since they take the time.
        groups = [[name for name, has in layers if has == weighted and name not in kept] for weighted in (True, False)]
        kept = _let_go({name for name, _ in layers}, groups, is_right)
    return kept


def _let_go(kept: set[str], groups: list[list[str]], is_right: Callable[[set[str]], bool]) -> set[str]:
    """Takes each group out of `kept` if the model stays right, and otherwise tries its two halves."""
    for _ in range(MAX_TRIALS):
        if not groups:
            break
        group = groups.pop(0)
        if is_right(kept - set(group)):
            kept -= set(group)
        elif len(group) > 1:
            groups[:0] = group[: len(group) // 2], group[len(group) // 2 :]
    return kept


def by_own_error(layers: list[LayerError], kept: set[str]) -> set[str]:
    """Adds to `kept` the layers that lose most on an Arm CPU."""
    losing = [one for one in layers if one.error > ROUNDING and one.layer not in kept]
    worst = min(max((one.error for one in losing), default=0), 1)
    return kept | {one.layer for one in losing if one.error >= worst / 4}
