"""Making probes from the samples: at another size, with a shorter mask or count, or with other values."""

import itertools
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from paritygate.pipeline._support.arrays import Array, Arrays, evenly, repeated
from paritygate.pipeline.data.samples import Samples
from paritygate.pipeline.runtime.contract import axes_of
from paritygate.pipeline.runtime.tensors import is_pixels
from paritygate.schemas.params import Size

SOURCES = 16  # the samples that probes are made from
NOISE = 0.01  # of each value; without it, a sample that is used twice would make exact ties
GAINS = (1e-3, 0.1, 0.0, -1.0, 10.0, 1e3)


class ProbeInputs:
    """Each probe is a function of the samples `indices` and of its arguments alone. `draw` picks other samples."""

    def __init__(self, samples: Samples, indices: Sequence[int]) -> None:
        self._samples, self._indices = samples, indices
        self._ports = {port.name: port.model_dump() for port in samples.index.inputs}

    @cached_property
    def sources(self) -> list[Arrays]:
        return [self._samples.stored[index] for index in evenly(self._indices, SOURCES)]

    def at(self, size: Size, draw: int = 0) -> Arrays:
        """A sample that is cut to that size, or continued with the samples that follow it."""
        seeded, first = np.random.default_rng([draw, *size.values()]), self.sources[draw % len(self.sources)]
        probe = {}
        for name, array in first.items():
            shape = [size.get(axis, axis) for axis in axes_of(self._ports[name], array)]
            alike = [one[name] for one in self.sources if one[name].dtype == array.dtype]
            own = _filled(itertools.islice(itertools.cycle(alike), draw % len(alike), None), shape)
            probe[name] = _with_noise(own, seeded) if own.size > array.size else own
            for dimension in self._bounds.get(name, ()):
                most = size[dimension] - (name not in self._counts)
                probe[name][(own == self._samples.size_of(first)[dimension]) | (own > most)] = most
        return probe

    @cached_property
    def _whole_numbers(self) -> list[str]:
        return [name for name, one in self.sources[0].items() if one.dtype.kind == "i"]

    @cached_property
    def _bounds(self) -> dict[str, list[str]]:
        """By input, the dynamic dimensions within which its values stay, as counts and indices do."""
        sizes = [self._samples.size_of(one) for one in self.sources]
        return {
            name: [
                dimension
                for dimension in sizes[0]
                if dimension not in self._ports[name]["shape"]
                and all(one[name].max() <= size[dimension] for one, size in zip(self.sources, sizes, strict=True))
            ]
            for name in self._whole_numbers
            if not self._ports[name]["tokens"] and max(one[name].max() for one in self.sources) > 1
        }

    @cached_property
    def _counts(self) -> list[str]:
        """The inputs with a number for each row, which is some other input's length in at least one sample."""
        return [
            name
            for name in self._whole_numbers
            if all(length == 1 for length in self._ports[name]["shape"][1:])
            and any(
                one[name].max() > 1 and one[name].max() in other.shape
                for one in self.sources
                for other in one.values()
                if other is not one[name]
            )
        ]

    @cached_property
    def constants(self) -> dict[str, int]:
        """The inputs that hold one whole number everywhere, in every sample."""
        firsts = {name: one.flat[0] for name, one in self.sources[0].items() if not self._ports[name]["pixels"]}
        found = {name: int(first) for name, first in firsts.items() if float(first).is_integer()}
        for sample in itertools.chain(self.sources, (self._samples.stored[index] for index in self._indices)):
            if not (found := {name: value for name, value in found.items() if (sample[name] == value).all()}):
                break
        return found

    @cached_property
    def full(self) -> list[str]:
        """The masks and counts that leave nothing out in any sample."""

        def is_full(name: str) -> bool:
            others = ((one[name], [n for key in one if key != name for n in one[key].shape]) for one in self.sources)
            if name in self._counts:
                return all(own.min() == own.max() and own.max() in lengths for own, lengths in others)
            is_mask = self.constants.get(name) == 1 or (self.constants.get(name) == 0 and "mask" in name.lower())
            return is_mask and max(one[name].shape[-1] for one in self.sources) > 1

        return list(filter(is_full, self.sources[0]))

    def shortened(self, draw: int = 0) -> Arrays:
        """One of the larger samples, with the last third of each full mask or count left out."""
        by_size = sorted(self.sources, key=lambda one: -sum(array.size for array in one.values()))
        probe = {name: array.copy() for name, array in by_size[draw % len(by_size)].items()}
        for name in self.full:
            if name in self._counts:
                probe[name] -= (probe[name] + 1) // 3
            else:
                length = probe[name].shape[-1]
                probe[name][..., length - (length + 1) // 3 :] = 1 - self.constants[name]
        return probe

    def with_other_values(self) -> Iterator[Arrays]:
        """The first sample, fainter, louder, blank and inverted; and with every mask full."""
        first = self.sources[0]
        for gain in GAINS:
            yield {name: self._scaled(name, array, gain) for name, array in first.items()}
        masks = [name for name, one in first.items() if one.ndim > 1 and np.isin(one, (0, 1)).all()]
        if masks:
            yield first | {name: np.full_like(first[name], first[name].flat[0]) for name in masks}

    def _scaled(self, name: str, array: Array, gain: float) -> Array:
        if is_pixels(array, self._ports[name]):
            return np.clip(array * gain + 255 * (gain < 0), 0, 255).astype(np.uint8)
        return array * np.float32(gain) if _is_a_quantity(array) else array


def _filled(arrays: Iterator[Array], shape: list[int], axis: int = 0) -> Array:
    """The next arrays, joined along each axis from `axis` on until they have that shape."""
    if axis == len(shape):
        return next(arrays)
    pieces = [_filled(arrays, shape, axis + 1)]
    length = pieces[0].shape[axis]
    while length < shape[axis]:
        pieces.append(_filled(arrays, shape, axis + 1))
        length += pieces[-1].shape[axis]
    joined = np.concatenate([repeated(one, pieces[0].shape[:axis] + one.shape[axis:]) for one in pieces], axis)
    return np.ascontiguousarray(joined[(slice(None),) * axis + (slice(shape[axis]),)])


def _is_a_quantity(array: Array) -> bool:
    """And no mask, and no row of class numbers."""
    return array.dtype.kind == "f" and not np.array_equal(array, np.round(array))


def _with_noise(array: Array, seeded: np.random.Generator) -> Array:
    if array.dtype == np.uint8 and array.max() > 1:
        return array ^ seeded.integers(0, 2, array.shape, np.uint8)
    if not _is_a_quantity(array) or not np.isfinite(array).all():
        return array
    return array * (1 + NOISE * seeded.standard_normal(array.shape, np.float32))
