"""One output under judgement: what is known of it before its samples are compared."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from paritygate.pipeline._support.arrays import Lazy
from paritygate.pipeline.gate.groups import Group, groups_along
from paritygate.pipeline.gate.profile import Profile
from paritygate.pipeline.gate.rows.layout import DetectionLayout
from paritygate.pipeline.gate.texts import is_text
from paritygate.schemas.params import Output

if TYPE_CHECKING:
    from paritygate.pipeline.gate.pair import Pair


@dataclass(frozen=True)
class Subject:
    name: str
    settings: Output
    profile: Profile
    limits: Mapping[str, float]
    samples: int
    make_pair: Callable[["Subject", int], "Pair"]
    discrete: bool  # its values are class numbers or ids, between which a distance means nothing
    detections: DetectionLayout | None = None
    names: Sequence[str] = ()  # of its classes

    @property
    def pairs(self) -> Sequence["Pair"]:
        """One for each sample, made on demand."""
        return Lazy(range(self.samples), lambda position: self.make_pair(self, position))

    @cached_property
    def is_text(self) -> bool:
        return self.settings.kind == "sequence" and is_text(self.pairs[0].expected)

    @cached_property
    def groups(self) -> dict[int, list[Group]]:
        """For each axis longer than one, its slices by magnitude."""
        shape = self.profile.mean.shape
        return {axis: groups_along(self.profile, axis) for axis, length in enumerate(shape) if length > 1}

    @cached_property
    def quantities(self) -> list[Group]:
        """The groups of the axes that have several: parts of the output that are measured in different units."""
        return [group for groups in self.groups.values() if len(groups) > 1 for group in groups]
