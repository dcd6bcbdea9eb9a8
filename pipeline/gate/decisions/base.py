"""What the kinds of decision share."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from paritygate.pipeline.arrays import Array
from paritygate.pipeline.errors import UserError
from paritygate.pipeline.gate.profile import Profile
from paritygate.schemas.params import Output


@dataclass
class Tally:
    total: int = 0
    changed: int = 0
    ties: int = 0  # of the changed ones

    def add(self, counted: Array, changed: Array, tied: Array) -> None:
        self.total += int(np.sum(counted))
        self.changed += int(np.sum(counted & changed))
        self.ties += int(np.sum(counted & changed & tied))

    @property
    def agreement(self) -> float:
        return 1 - (self.changed - self.ties) / max(self.total, 1)

    @property
    def exact_agreement(self) -> float:
        return 1 - self.changed / max(self.total, 1)


@dataclass(frozen=True)
class Decision:
    """One kind of output: how its decisions are counted, and how one sample's answer reads."""

    name: str
    settings: Output
    profile: Profile

    def tally(self, reference: Sequence[Array], candidate: Sequence[Array], margin: float) -> Tally | None:
        return None

    def tied_samples(self, reference: Sequence[Array], candidate: Sequence[Array], margin: float) -> Array:
        """Those whose values differ by nothing but ties."""
        return np.zeros(len(reference), bool)

    def answer(self, sample: Array) -> str:
        return f"{sample.min():.4g} to {sample.max():.4g}, mean {sample.mean():.4g}"

    def axis(self, default: int) -> int:
        shape = self.profile.mean.shape
        axis = default if self.settings.axis is None else self.settings.axis
        if not -len(shape) <= axis < len(shape):
            raise self.misfit(f"has no axis {axis}")
        return axis % len(shape)

    def misfit(self, problem: str) -> UserError:
        shape = list(self.profile.mean.shape)
        return UserError(
            f'Output "{self.name}" of shape {shape} {problem}. Correct outputs.{self.name} in params.yaml.'
        )


def pairs(reference: Sequence[Array], candidate: Sequence[Array]) -> Iterator[tuple[Array, Array]]:
    for expected, got in zip(reference, candidate, strict=True):
        yield np.atleast_1d(expected).astype(np.float32), np.atleast_1d(got).astype(np.float32)
