"""The gate on outputs that were saved elsewhere: one array per output, axis 0 the sample."""

import zipfile
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from paritygate.pipeline.arrays import Arrays
from paritygate.pipeline.errors import UserError
from paritygate.pipeline.gate.reference import Reference
from paritygate.schemas.params import Output


def load_arrays(path: Path, mmap: bool = False) -> Arrays:
    """A .npz by key, or a .npy under the key `output`."""
    try:
        loaded = np.load(path, mmap_mode="r" if mmap else None)
        arrays = {"output": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except FileNotFoundError:
        raise UserError(f"{path} does not exist.") from None
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error):
        raise UserError(f"{path} is not a whole .npy or .npz file of numbers. Save it with numpy.savez.") from None
    for name, array in arrays.items():
        if not isinstance(array, np.ndarray) or array.dtype.kind not in "fiub":
            raise UserError(f'{path}: "{name}" does not hold real numbers. Save numeric arrays only.')
    if not arrays:
        raise UserError(f"{path} holds no arrays. Save them with numpy.savez(path, name=array).")
    return arrays


def load_outputs(path: Path) -> list[Arrays]:
    arrays = load_arrays(path)
    counts = {name: len(array) if array.ndim else None for name, array in arrays.items()}
    count = next(iter(counts.values()))
    if count is None or len(set(counts.values())) > 1:
        shapes = ", ".join(f"{name} {list(array.shape)}" for name, array in arrays.items())
        raise UserError(f"{path}: axis 0 of every array must be the sample, but the shapes are {shapes}.")
    return [{name: np.asarray(array[index]) for name, array in arrays.items()} for index in range(count)]


def saved_reference(outputs: Sequence[Arrays], kinds: Mapping[str, Output] | None = None) -> Reference:
    indices = range(len(outputs))
    return Reference(outputs, indices, [f"sample {index}" for index in indices], kinds)
