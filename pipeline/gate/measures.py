"""The distances between one output of the reference and of a candidate. No limits here."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from paritygate.pipeline.arrays import Array, rms
from paritygate.pipeline.gate.profile import Profile
from paritygate.pipeline.gate.slices import SliceErrors

# A sample shorter than this share of the set's typical length has no meaningful direction.
EMPTY_BELOW = 0.3
# An output that varies less than this share of its size is too flat for any 16-bit runtime to follow.
VARIATION_FLOOR = 0.002
# Runtimes compute a sigmoid around 0.5, so even in float32 a score near zero is off by up to this much.
SIGMOID_NOISE = 2e-7


@dataclass(frozen=True)
class Measures:
    cosines: list[float]
    sample_errors: list[float]
    error: float
    slice_error: float
    worst_slice: str | None
    variation_error: float


def measure(
    reference: Sequence[Array], candidate: Sequence[Array], profile: Profile, one_scale: bool = False
) -> Measures:
    yardstick, empty_power = profile.yardstick, (EMPTY_BELOW * profile.scale) ** 2
    slices = SliceErrors(profile, one_scale)
    cosines, sample_errors, squares = [], [], []
    total_error, total_square = np.zeros_like(profile.mean), 0.0
    noise = np.where((profile.low >= 0) & (profile.high <= 1), SIGMOID_NOISE, 0)
    for expected_raw, got_raw in zip(reference, candidate, strict=True):
        expected, got = expected_raw.astype(np.float64), got_raw.astype(np.float64)
        error = got - expected
        total_error += error
        total_square += rms(error) ** 2
        squared = np.asarray(np.maximum(np.abs(error) - noise, 0) ** 2)
        slices.add(squared)
        squares.append(float(squared.mean()))
        # A sample far from the others is allowed noise in proportion.
        sample_errors.append(squares[-1] ** 0.5 / max(yardstick, rms(expected - profile.mean)))
        cosines.append(_cosine(expected, got, empty_power))
    mean_square = float(np.mean(squares))
    varying = max(total_square / len(squares) - rms(total_error / len(squares)) ** 2, 0) ** 0.5
    true_spread = max(profile.spread, VARIATION_FLOOR * profile.scale) or 1.0
    return Measures(cosines, sample_errors, mean_square**0.5 / yardstick, *slices.worst(), varying / true_spread)


def _cosine(expected: Array, got: Array, empty_power: float) -> float:
    """The plain cosine, but that an all but empty sample is padded, on both sides alike, up to the set's scale."""
    own = float(np.mean(expected * expected))
    padding = max(empty_power - own, 0.0) if empty_power else 1.0
    lengths = ((own + padding) * (float(np.mean(got * got)) + padding)) ** 0.5
    return min((float(np.mean(expected * got)) + padding) / lengths, 1.0) if lengths else 0.0
