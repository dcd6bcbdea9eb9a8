"""Working out a model's `inputs` from its samples, where the user has not stated them."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from paritygate.pipeline._support.arrays import Array, Arrays, evenly
from paritygate.pipeline._support.errors import UserError
from paritygate.pipeline.data import listing
from paritygate.pipeline.data.array_files import load_arrays
from paritygate.pipeline.data.stacked import open_stacks
from paritygate.schemas.params import Size

FILES_READ = 64  # to see which lengths vary


def dtype_for(dtype: np.dtype[Any]) -> str:
    """The input type that holds such values."""
    return dtype.name if dtype.name in ("int32", "uint8", "bool") else "float32" if dtype.kind == "f" else "int64"


def array_inputs(path: Path, state: Collection[str] = ()) -> dict[str, tuple[list[Any], str]]:
    """The inputs that a set of arrays implies; none for any other set. With `state`, each file is a stream."""
    files = [file for file in listing.files_of_one_input(path) if file.suffix.lower() not in listing.AUDIO_SUFFIXES]
    if not files or any(file.suffix.lower() not in listing.ARRAY_SUFFIXES or not file.exists() for file in files):
        return {}
    shapes = []
    for file in evenly(files, FILES_READ):
        with ExitStack() as resources:
            stacks = open_stacks(file, resources)
        stacked = [name for name in stacks if name not in state and (state or files == [path])]
        own = {name: one.shape[name in stacked :] for name, one in stacks.items()}
        shapes.append({name: one if one[:1] == (1,) or name in state else (1, *one) for name, one in own.items()})
    found = dynamic_shapes(shapes, str(path))[0]
    return {name or "input": (found[name], dtype_for(stack.dtype)) for name, stack in stacks.items()}


def first_arrays(path: Path, shapes: Sequence[Sequence[int | str]]) -> list[Array]:
    """The first sample of a set of arrays, with as many axes as the `shapes` that `array_inputs` found."""
    files = [file for file in listing.files_of_one_input(path) if file.suffix.lower() in listing.ARRAY_SUFFIXES]
    with ExitStack() as resources:
        stacks = open_stacks(path, resources).values() if files == [path] else None
        arrays = [stack[0] for stack in stacks] if stacks else list(load_arrays(files[0]).values())
    return [one if one.ndim == len(shape) else one[None] for one, shape in zip(arrays, shapes, strict=True)]


def inputs_of(samples: Sequence[Arrays], key: str) -> tuple[dict[str, dict[str, Any]], list[Size]]:
    """The `inputs` and `sizes` settings for samples in memory. No sizes are listed where a sample's is its own."""
    shapes, sizes = dynamic_shapes([{name: array.shape for name, array in one.items()} for one in samples], key)
    inputs = {name: {"shape": shapes[name], "dtype": dtype_for(first.dtype)} for name, first in samples[0].items()}
    counts = Counter(tuple(size.items()) for size in sizes if size)
    return inputs, [] if 1 in counts.values() else list(map(dict, counts))


def dynamic_shapes(
    shapes: Sequence[Mapping[str, tuple[int, ...]]], key: str
) -> tuple[dict[str, list[int | str]], list[Size]]:
    """Each input's shape, with a name for an axis whose length varies, and each sample's lengths by those names."""
    dynamic: dict[tuple[int, ...], str] = {}  # axes whose lengths always agree, such as of ids and mask, share a name
    found: dict[str, list[int | str]] = {}
    for name, first in shapes[0].items():
        if odd := next((number for number, one in enumerate(shapes) if len(one.get(name, first)) != len(first)), None):
            raise UserError(
                f"{key}[{odd}] has shape {list(shapes[odd][name])}, but the first has {list(first)}. "
                "Give all the same axes."
            )
        found[name] = []
        for axis, lengths in enumerate(zip(*(one.get(name, first) for one in shapes), strict=True)):
            own = re.sub(r"\W|^(?=\d)", "_", f"{name or 'input'}_{axis}", flags=re.ASCII)
            found[name].append(lengths[0] if len(set(lengths)) == 1 else dynamic.setdefault(lengths, own))
    return found, [{name: lengths[at] for lengths, name in dynamic.items()} for at in range(len(shapes))]
