"""Checking the arguments of `paritygate.convert`, `compare` and `verify`, which may be of any type."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from paritygate.pipeline._support.arrays import Array, Arrays
from paritygate.pipeline._support.errors import UserError, some
from paritygate.pipeline.data.array_files import by_sample, load_arrays
from paritygate.pipeline.data.in_memory import as_array


def require_type(name: str, value: Any, types: Any, wanted: str) -> None:
    """Raises UserError unless the argument `name` is an instance of `types`, which `wanted` describes."""
    if not isinstance(value, types):
        raise UserError(f"{name} is of type {type(value).__name__}. Give {wanted}.")


def as_path(name: str, value: Any) -> Path:
    """The argument as a path, with `~` expanded."""
    require_type(name, value, str | os.PathLike, "a path")
    if "\0" in (text := os.fsdecode(value)):
        raise UserError(f"{name} has a NUL character in it. Give a path.")
    return Path(os.path.expanduser(text))


def expanded(name: str, value: Any) -> Any:
    """For an argument that may be a path or the thing itself."""
    return as_path(name, value) if isinstance(value, str | os.PathLike) else value


def outputs_by_sample(name: str, given: Any) -> list[Arrays]:
    """From a file, or from each output's stacked array or list of arrays, to one set of outputs for each sample."""
    if isinstance(given := expanded(name, given), Path):
        return by_sample(load_arrays(given), given)
    named = given if isinstance(given, Mapping) else {"output": given}
    if not named:
        raise UserError(f"{name} holds no outputs. Give an array for each, with the sample as axis 0.")
    outputs = {str(key): _samples_of(value, f"{name}[{key!r}]") for key, value in named.items()}
    if len(set(map(len, outputs.values()))) > 1:
        counts = some([f"{key} has {len(own)}" for key, own in outputs.items()])
        raise UserError(f"{name}: axis 0 of every output must be the sample, but {counts}.")
    return [dict(zip(outputs, sample, strict=True)) for sample in zip(*outputs.values(), strict=True)]


def _samples_of(value: Any, label: str) -> list[Array]:
    if isinstance(value, np.ndarray) and value.dtype == object:
        value = value.tolist()
    if not isinstance(value, list | tuple):
        return [sample[label] for sample in by_sample({label: as_array(value, label)}, label)]
    arrays = [as_array(one, f"{label}[{at}]") for at, one in enumerate(value)]
    if not (filled := [one for one in arrays if one.size]):
        return arrays
    dtype, like = np.result_type(*{one.dtype for one in filled}), filled[0]
    # A plain [] stands for a sample in which nothing was found.
    return [(one.reshape(0, *like.shape[1:]) if one.shape == (0,) else one).astype(dtype, copy=False) for one in arrays]
