"""Working out a model's `inputs` from its samples, where the user has not stated them."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from paritygate.pipeline._support.arrays import Arrays
from paritygate.pipeline._support.errors import UserError, some
from paritygate.pipeline.data import listing
from paritygate.pipeline.data.stacked import open_stacks
from paritygate.schemas.params import Size


def dtype_for(dtype: np.dtype[Any]) -> str:
    """The input type that holds such values."""
    return dtype.name if dtype.name in ("int32", "uint8", "bool") else "float32" if dtype.kind == "f" else "int64"


def array_inputs(path: Path) -> dict[str, tuple[list[Any], str]]:
    """The inputs that a set of arrays implies; none for a set of images."""
    files = listing.listed_files(path, 1) if listing.is_list_file(path) else listing.set_files(path)
    if not files or any(file.suffix.lower() not in listing.ARRAY_SUFFIXES or not file.exists() for file in files):
        return {}
    with ExitStack() as resources:
        stacks = open_stacks(files[0], resources)
    inputs = {}
    for name, stack in stacks.items():
        shape = list(stack.shape[1:] if files == [path] else stack.shape)
        inputs[name or "input"] = shape if shape[:1] == [1] else [1, *shape], dtype_for(stack.dtype)
    return inputs


def inputs_of(samples: Sequence[Arrays], key: str) -> tuple[dict[str, dict[str, Any]], list[Size]]:
    """The `inputs` and `sizes` settings for samples in memory. An axis whose length varies becomes dynamic."""
    shapes = [{name: array.shape for name, array in sample.items()} for sample in samples]
    dynamic: dict[tuple[int, ...], str] = {}  # axes whose lengths always agree, such as of ids and mask, share a name
    inputs = {}
    for name, first in samples[0].items():
        if odd := next((number for number, one in enumerate(shapes) if len(one[name]) != first.ndim), None):
            raise UserError(
                f"{key}[{odd}] has shape {list(shapes[odd][name])}, but the first has {list(first.shape)}. "
                "Give all the same axes."
            )
        shape: list[int | str] = []
        for axis, lengths in enumerate(zip(*(one[name] for one in shapes), strict=True)):
            own = re.sub(r"\W|^(?=\d)", "_", f"{name}_{axis}", flags=re.ASCII)
            shape.append(lengths[0] if len(set(lengths)) == 1 else dynamic.setdefault(lengths, own))
        inputs[name] = {"shape": shape, "dtype": dtype_for(first.dtype)}
    sizes = list(zip(*dynamic, strict=True))
    if alone := next((size for size, count in Counter(sizes).items() if count == 1), None):
        number = sizes.index(alone)
        raise UserError(
            f"{key}[{number}] is the only sample of shape {some([str(list(one)) for one in shapes[number].values()])}, "
            "and a size is gated on two or more. Pad the samples to a few sizes; for a DataLoader, set drop_last=True."
        )
    return inputs, [dict(zip(dynamic.values(), size, strict=True)) for size in dict.fromkeys(sizes)]
