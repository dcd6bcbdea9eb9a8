"""Deciding whether an experiment explains a difference."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from paritygate.pipeline._support.arrays import Array, Arrays, rms
from paritygate.pipeline.gate.groups import groups_along
from paritygate.pipeline.gate.limits import gate_key, limits_of, merged_limits
from paritygate.pipeline.gate.profile import SPREAD_FLOOR, Profile
from paritygate.schemas.verdict import Cause

# The most of the difference that may be left. int8's own noise can be as large as a fault.
_LEFT = {"float": 0.3, "int8": 0.7}
_LEFT_AFTER_FITTING = {"float": 0.15, "int8": 0.5}  # free parameters absorb a part of any difference
_MAX_GROUPS = 3


@dataclass(frozen=True)
class Evidence:
    """The difference between the two sides before an experiment, and after it."""

    before: float
    after: float

    def __str__(self) -> str:
        return f"difference {self.before:.2g} → {self.after:.2g}" if self.before < np.inf else f"error {self.after:.2g}"


@dataclass(frozen=True)
class Finding:
    """A cause that an experiment has confirmed, and how much of the difference it accounts for."""

    cause: Cause
    left: float = 0.0  # the difference that it does not explain
    outputs: frozenset[str] | None = None  # that it explains; None for all
    at_first_wrong_layer: bool = False


@dataclass(frozen=True)
class Part:
    """An output, or a group of its slices with a magnitude of their own, such as a detector's scores."""

    output: str
    axis: int | None = None
    indices: tuple[int, ...] = ()

    def of(self, stacked: Array) -> Array:
        return stacked if self.axis is None else stacked.take(self.indices, self.axis + 1)

    def __str__(self) -> str:
        whole = f'output "{self.output}"'
        return whole if self.axis is None else f"{whole}, {self.indices[0]} to {self.indices[-1]} of axis {self.axis},"


def parts_of(name: str, profile: Profile) -> list[Part]:
    """The output as one part, or as up to three if ranges along some axis have magnitudes of their own."""
    for axis in np.argsort(profile.mean.shape, kind="stable").tolist():
        groups = [np.sort(group.indices) for group in groups_along(profile, axis)]
        in_runs = all(group[-1] - group[0] + 1 == len(group) for group in groups)
        if 1 < len(groups) <= _MAX_GROUPS and in_runs:
            return [Part(name, axis, tuple(group.tolist())) for group in groups]
    return [Part(name)]


def yardstick(stacked: Array) -> float:
    """The unit of an output's errors: the RMS of its variation between samples, with a floor."""
    spread = rms(stacked - (stacked.mean(0) if len(stacked) > 1 else stacked.mean()))
    return max(spread, SPREAD_FLOOR * rms(stacked)) or 1.0


def gap(first: Array, second: Array, unit: float) -> float:
    """The RMS difference in that unit. It is infinite if the shapes differ or a value is no number."""
    error = rms(first - second) / unit if first.shape == second.shape else np.inf
    return error if np.isfinite(error) else np.inf


class Scales:
    """Judges experiments against the default limits of a precision."""

    def __init__(self, precision: str) -> None:
        self._limits = limits_of(merged_limits(precision), "")
        self._kind = "int8" if gate_key(precision) == "int8" else "float"

    def noise(self, part: Part | None = None) -> float:
        """The largest error that is normal at this precision, for a whole output or for that part of one."""
        return self._limits["max_error" if part is None or part.axis is None else "max_slice_error"]

    def weigh(self, trials: Mapping[Part, Evidence], fitted: bool = False) -> Evidence | None:
        """The evidence of the worst part, if the experiment leaves only noise and removes most of the difference."""
        worst = max(trials.values(), key=lambda trial: trial.before)
        left = (_LEFT_AFTER_FITTING if fitted else _LEFT)[self._kind]
        quiet = all(trial.after <= self.noise(part) for part, trial in trials.items())
        return worst if quiet and worst.after < left * worst.before else None

    def pair(
        self, expected: Array, got: Array, predicted: Array, observed: Array, part: Part, fitted: bool = False
    ) -> Evidence | None:
        """`weigh` for one part.

        `predicted` and `observed` are `expected` and `got` after the experiment changed one.
        """
        unit = yardstick(predicted)
        return self.weigh({part: Evidence(gap(expected, got, unit), gap(predicted, observed, unit))}, fitted)


def stack(samples: Iterable[Arrays]) -> Arrays:
    """By output, with the sample as axis 0. An output whose shape varies is left out."""
    listed = list(samples)
    steady = [name for name in listed[0] if len({np.shape(sample.get(name, ())) for sample in listed}) == 1]
    return {name: np.stack([sample[name] for sample in listed]).astype(np.float64) for name in steady}
