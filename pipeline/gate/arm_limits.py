"""The limits for a build as an Arm CPU computes it, and for a run of only its hardest samples."""

import math

from paritygate.pipeline.gate.limits import limits_of, loosest, merged_limits, stated_limits
from paritygate.schemas.limits import Limits

KEY = "fp16_arithmetic"
_OF_THE_SET = ("max_error", "max_slice_error", "max_variation_error")
_DEAD = 0.95  # an output or a slice that ignores the input scores 1


def arm_limits(precision: str, own: Limits | None = None, stated: Limits | None = None) -> Limits:
    """`own` holds for the build on this computer, and `stated` is what the user has set for fp16 arithmetic.

    The arithmetic only adds noise to the build's own, so what is allowed on this computer is allowed there too.
    """
    allowed = [merged_limits(precision), *filter(None, [own])]
    if precision == "fp16":
        return stated_limits(loosest(merged_limits(KEY), *allowed), stated)
    return loosest(merged_limits(KEY, stated), *allowed)


def for_the_hardest(limits: Limits, count: int, total: int) -> Limits:
    """The limits for the `count` hardest of `total` samples.

    A limit on one sample stays. One on the whole set grows by what the other samples could make up for, though never
    past the limit on one sample, nor so far that a dead output would pass. Where the others could make up for every
    decision, `min_agreement` is 0, and `min_sample_agreement` alone judges the decisions.
    """

    def widened(own: dict[str, float]) -> dict[str, float]:
        worst = own["max_sample_error"] / own["max_error"] if own["max_error"] else 1.0
        factor = min(math.sqrt(total / count), max(worst, 1.0))
        changed = {name: min(own[name] * factor, max(own[name], _DEAD)) for name in _OF_THE_SET}
        changed["min_agreement"] = max(round(1 - (1 - own.get("min_agreement", 0)) * total / count, 9), 0.0)
        return {name: float(f"{value:.3g}") for name, value in changed.items()}

    if count >= total:
        return limits
    outputs = {name: own.model_copy(update=widened(limits_of(limits, name))) for name, own in limits.outputs.items()}
    return limits.model_copy(update={**widened(limits_of(limits, "")), "outputs": outputs})
