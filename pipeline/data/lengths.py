"""Samples of different lengths: the sizes at which they are gated, and padding one to a size."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from paritygate.pipeline._support.arrays import Array
from paritygate.pipeline._support.errors import UserError
from paritygate.pipeline.data.ports import describe_size
from paritygate.schemas.params import Size
from paritygate.schemas.ports import Port

OWN: Size = {}  # among a model's sizes: the lengths that the samples have


def size_of(rows: Mapping[str, Array], ports: Sequence[Port], label: str) -> Size:
    """The length that a sample has in each dynamic dimension."""
    size: Size = {}
    for port in ports:
        for name, length in zip(port.shape, rows[port.name].shape, strict=True):
            if isinstance(name, str) and size.setdefault(name, length) != length:
                raise UserError(
                    f'{label}: `{name}` is {length} long in input "{port.name}", but {size[name]} in another place. '
                    "Correct the sample, or give those dimensions different names."
                )
    if not all(size.values()):
        raise UserError(f"{label} is empty. Remove it.")
    return size


def padded(row: Array, shape: list[int]) -> Array:
    """The row with zeros at the end of each axis, up to `shape`. A batch axis of one stays as it is."""
    return np.pad(
        row, [(0, 0 if len(row) == 1 and not axis else shape[axis] - one) for axis, one in enumerate(row.shape)]
    )


def extremes(sizes: Sequence[Size]) -> list[Size]:
    """The smallest and the largest, or the only one."""
    smallest, largest = min(sizes, key=_volume), max(sizes, key=_volume)
    return [smallest] if smallest == largest else [smallest, largest]


def _holds(size: Size, own: Size) -> bool:
    return all(size[name] >= own[name] for name in own)


def _volume(size: Size) -> int:
    return math.prod(size.values())


@dataclass(frozen=True)
class Sizing:
    """Assigns samples of different lengths to sizes.

    `listed` holds the model's `sizes`, and `fixed` those that targets are built for. Text can be cut to any size.
    """

    listed: list[Size]
    fixed: list[Size]
    batches: set[str]  # the dimensions along which samples of length one are joined
    is_text: bool

    def is_exact(self, own: Size, size: Size) -> bool:
        return all(length == size[name] or (length == 1 and name in self.batches) for name, length in own.items())

    def are_as_listed(self, gated: Sequence[Size], others: Sequence[Size]) -> bool:
        """Whether every sample has a listed size already, and every size has samples enough for a gate."""
        sizes = [*self.listed, *self.fixed]
        return all(any(self.is_exact(own, size) for size in sizes) for own in [*gated, *others]) and all(
            sum(self.is_exact(own, size) for own in gated) > 1 for size in sizes
        )

    def takes(self, size: Size, own: Size) -> bool:
        """Whether a sample with the lengths `own` is gated at `size`.

        A target's fixed size takes every sample that fits into it. A listed one takes those for which it is the
        smallest that fits.
        """
        if size == OWN or (size in self.fixed and self.is_text):
            return True
        holding = [one for one in [*self.listed, *self.fixed] if _holds(one, own)]
        return size in holding and (size in self.fixed or _volume(size) == min(map(_volume, holding)))

    def filled(self, gated: Sequence[Size], path: str) -> list[Size]:
        """The sizes that get enough samples for a gate. It raises UserError if too few samples fit into one."""
        sizes = self.listed + [size for size in self.fixed if size not in self.listed]
        for size in sizes:
            held = sum(self.is_text or _holds(size, own) for own in gated)
            if held < (2 if size in self.fixed else 1):
                raise UserError(
                    f"{path} has {'only one' if held else 'no'} sample that fits into {describe_size(size)}. "
                    "Add some, or drop that size."
                )
        return [size for size in sizes if sum(self.takes(size, own) for own in gated) > 1]
