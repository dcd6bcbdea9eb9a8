"""Runtimes compute a sigmoid around 0.5, so even in float32 a score near zero is off by up to 2e-7.

On a detector that sees nothing, and scores 1e-4, that alone would fail.
"""

from paritygate.pipeline._support.arrays import Array
from paritygate.pipeline.gate.allowances.base import Allowance, Errors
from paritygate.pipeline.gate.profile import SIGMOID_NOISE

NEGLIGIBLE = 0.1  # noise that uses less than this share of a limit needs no forgiving


def forgives(errors: Errors) -> Array | None:
    subject, profile = errors.subject, errors.subject.profile
    if errors.expected.dtype.kind != "f" or not profile.between_0_and_1.any():
        return None
    yardstick = min([profile.yardstick, *(group.yardstick for group in subject.quantities)])
    limit = min(subject.limits["max_error"], subject.limits.get("max_systematic_error", 1.0))
    if NEGLIGIBLE * limit * yardstick > SIGMOID_NOISE:
        return None
    return errors.found.clip(-SIGMOID_NOISE, SIGMOID_NOISE) * profile.between_0_and_1


RULE = Allowance("sigmoid_noise", "faint probabilities whose error was counted less 2e-7", Errors, forgives)
