"""Named arrays, and a file of them that is written and read one sample at a time."""

import itertools
import json
import math
import random
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Arrays = dict[str, Array]
T = TypeVar("T")
FP16_MAX = 65504
FP16_CROWDED = 0.6 * FP16_MAX  # a value above this leaves no room for inputs that the samples do not show
WINOGRAD_GROWTH = 40  # how much larger values get inside a fast 3 × 3 convolution, which Arm runtimes compute in fp16
FP16_SMALLEST_NORMAL = 2.0**-14  # below it digits are lost, and at 2**-25 the last
_FOOTER_BYTES = 8


class Lazy(Sequence[T]):
    """A sequence whose items are made on demand, so that a set of any length costs the memory of one sample."""

    def __init__(self, keys: Sequence[int], make: Callable[[int], T]) -> None:
        self._keys, self._make = keys, make

    def __len__(self) -> int:
        return len(self._keys)

    def __getitem__(self, position: Any) -> Any:
        if isinstance(position, slice):
            return Lazy(self._keys[position], self._make)
        return self._make(self._keys[position])


def select(samples: Sequence[T], indices: Sequence[int]) -> Sequence[T]:
    """A view of those items, each made when it is asked for."""
    return Lazy(indices, samples.__getitem__)


def column(samples: Sequence[Arrays], name: str) -> Sequence[Array]:
    """One named array from every sample."""
    if isinstance(samples, list):
        return [sample[name] for sample in samples]
    return Lazy(range(len(samples)), lambda index: samples[index][name])


def write_samples(path: Path, samples: Iterable[Arrays]) -> Sequence[Arrays]:
    """Writes the samples one by one, and returns them as `read_samples` does.

    The file holds the raw arrays, then a JSON index, then the index's offset.
    """
    index = []
    path.unlink(missing_ok=True)
    with path.open("wb") as file:
        for sample in samples:
            entry = {}
            for name, array in sample.items():
                entry[name] = (file.tell(), array.dtype.str, array.shape)
                file.write(array.tobytes())
            index.append(entry)
        end = file.tell()
        file.write(json.dumps(index).encode() + end.to_bytes(_FOOTER_BYTES, "little"))
    return read_samples(path)


def read_samples(path: Path) -> Sequence[Arrays]:
    """The samples of a file that `write_samples` made, each read when it is asked for."""
    with path.open("rb") as file:
        file.seek(-_FOOTER_BYTES, 2)
        file.seek(int.from_bytes(file.read(), "little"))
        index = json.loads(file.read()[:-_FOOTER_BYTES])

    def read(position: int) -> Arrays:
        # Not a memory map: mapped pages would count towards the process's memory as the set is read.
        sample = {}
        with open(path, "rb") as file:
            for name, (offset, dtype, shape) in index[position].items():
                raw = np.empty(math.prod(shape) * np.dtype(dtype).itemsize, np.uint8)
                file.seek(offset)
                sample[name] = raw[: file.readinto(raw.data)].view(dtype).reshape(shape)
        return sample

    return Lazy(range(len(index)), read)


def evenly(items: Sequence[T], count: int) -> list[T]:
    """At most `count` items, spread over the whole sequence."""
    count = min(count, len(items))
    return [items[step * len(items) // count] for step in range(count)]


def spread_over_time(lengths: Sequence[int], count: int, stretches: int = 4) -> list[tuple[int, int]]:
    """About `count` pairs of a stream and a step in it, sorted. Late stretches get as many as early ones.

    Each stream's first and last steps are among them. The rest is a seeded draw, which no rhythm in the data can foil.
    """
    edges, seeded = np.linspace(0, max(lengths), stretches + 1).astype(int), random.Random(0)
    chosen = {(at, step) for at in evenly(range(len(lengths)), count // 8) for step in (0, lengths[at] - 1)}
    for start, end in itertools.pairwise(edges.tolist()):
        ends = np.cumsum(np.clip(lengths, start, end) - start)
        drawn = seeded.sample(range(ends[-1]), min(ends[-1], count // stretches))
        streams = np.searchsorted(ends, drawn, "right").tolist()
        chosen |= {(at, min(lengths[at], end) - int(ends[at] - one)) for at, one in zip(streams, drawn, strict=True)}
    return sorted(chosen)


def repeated(array: Array, shape: tuple[int, ...]) -> Array:
    """The array, cut or repeated along each axis to that shape. An empty one gives zeros."""
    if not array.size:
        return np.zeros(shape, array.dtype)
    for axis, (own, wanted) in enumerate(zip(array.shape, shape, strict=True)):
        array = array if own == wanted else array.take(np.arange(wanted) % own, axis)
    return array


def rms(array: Array) -> float:
    """The root of the mean square, or 0 for an empty array."""
    return float(np.sqrt(np.mean(np.square(array, dtype=np.float64)))) if array.size else 0.0


def finite_peak(array: Array) -> float:
    """The largest finite magnitude, or 0 if there is none."""
    peak = max(float(array.max(initial=0)), -float(array.min(initial=0)))
    return peak if np.isfinite(peak) else float(np.abs(array[np.isfinite(array)]).max(initial=0))


def in_fp16(array: Array) -> Array:
    """The float32 values that fp16 would make of these, with infinity for one that is too large."""
    with np.errstate(over="ignore"):
        return array.astype(np.float16).astype(np.float32)


def relative_error(expected: Array, got: Array) -> float:
    """The RMS of the difference ÷ that of `expected`, over its finite values. Infinite if `got` is not finite there."""
    known = np.isfinite(expected.ravel())
    if got.size != expected.size or not np.isfinite(got.ravel()[known]).all():
        return float("inf")
    wanted = expected.ravel()[known].astype(np.float64)
    return rms(got.ravel()[known] - wanted) / (rms(wanted) or 1)
