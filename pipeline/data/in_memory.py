"""Samples that are in memory: tensors, arrays, tuples or dicts, one for each call of the model."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from paritygate.pipeline._support.arrays import Array, Arrays, write_samples
from paritygate.pipeline._support.errors import UserError, some
from paritygate.pipeline.data.items import Item
from paritygate.pipeline.data.listing import MAX_SAMPLES


@dataclass(frozen=True)
class Reading:
    """One way to read a sample that the model accepts: with a batch axis put in front of the inputs `lacking`."""

    lacking: tuple[str, ...]
    unbatched: int  # the convolutions that got no batch axis
    outputs: list[Array]  # flat


@dataclass(frozen=True)
class Parameters:
    """What is known of the model's arguments: their names, and the most that it takes by position."""

    names: Sequence[str] = ()
    most: int | None = None
    readings: Callable[[Arrays, list[str]], list[Reading]] | None = None  # runs it with and without one more axis
    kernel_axes: frozenset[int] | None = None  # the numbers of axes that its weights have


def store_samples(given: Any, key: str, parameters: Parameters, path: Path) -> Sequence[Arrays]:
    """Reads `given` once into the file at `path`, and returns the samples by input name. `key` names it in errors."""
    if isinstance(given, Mapping) or not isinstance(given, Iterable):
        raise UserError(
            f"{key} is of type {type(given).__name__}. Give a path, or a list with a tensor, tuple or dict per call."
        )
    if tuple(getattr(given, "shape", ()))[1:2] not in ((), (1,)):  # stacked, as a .npy file would be
        given = (row[None] for row in given)

    def named() -> Iterator[Arrays]:
        names: list[str] = []
        for number, sample in enumerate(given):
            if number == MAX_SAMPLES:
                raise UserError(f"{key} holds more than the limit of {MAX_SAMPLES:,} samples. Give a part of it.")
            arrays = _by_name(sample, f"{key}[{number}]", parameters)
            if set(names := names or list(arrays)) != set(arrays):
                raise UserError(
                    f"{key}[{number}] has {some(list(arrays))}, but the first has {some(names)}. Give all the same."
                )
            yield {name: arrays[name] for name in names}

    if not (stored := write_samples(path, named())):
        raise UserError(f"{key} is empty. Give 20 or more real samples.")
    return stored


def as_items(samples: Sequence[Arrays], key: str) -> list[Item]:
    """Stored samples as items, labelled `key[0]`, `key[1]` and so on."""

    def read(number: int, name: str) -> Array:
        return samples[number][name]

    names = list(samples[0])
    return [Item(f"{key}[{at}]", {name: partial(read, at, name) for name in names}) for at in range(len(samples))]


def as_array(value: Any, label: str) -> Array:
    """A tensor on any device, an array or an image, as an array."""
    if hasattr(value, "detach"):
        value = value.detach().cpu()
        value = value.float() if value.is_floating_point() and value.element_size() < 4 else value
    with suppress(TypeError, ValueError, RuntimeError):
        if (array := np.asarray(value)).dtype.kind in "fiub":
            return array
    raise UserError(f"{label} is of type {type(value).__name__}. Give a tensor or an array of real numbers.")


def _by_name(sample: Any, label: str, parameters: Parameters) -> Arrays:
    if isinstance(sample, Mapping):
        return {str(name): as_array(value, f"{label}[{name!r}]") for name, value in sample.items()}
    if not isinstance(sample, tuple | list):
        return {next(iter(parameters.names), "input"): as_array(sample, label)}
    if parameters.most is not None and len(sample) > parameters.most:
        raise UserError(
            f"{label} has {len(sample)} values, but the model takes {some(list(parameters.names)) or 'none'}. "
            "Leave out any labels, as in (image for image, label in loader)."
        )
    names = [*parameters.names, *(f"input_{place}" for place in range(len(parameters.names), len(sample)))]
    return {names[place]: as_array(value, f"{label}[{place}]") for place, value in enumerate(sample)}
