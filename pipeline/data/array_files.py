"""Reading arrays that the user has saved with numpy."""

import zipfile
import zlib
from pathlib import Path

import numpy as np

from paritygate.pipeline._support.arrays import Arrays
from paritygate.pipeline._support.errors import UserError


def load_arrays(path: Path, mmap: bool = False) -> Arrays:
    """The arrays of a .npz by key, or that of a .npy under the key `output`."""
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


def by_sample(arrays: Arrays, label: object) -> list[Arrays]:
    """Splits one array per output, whose axis 0 is the sample, into one set of outputs per sample."""
    counts = {name: len(array) if array.ndim else None for name, array in arrays.items()}
    count = next(iter(counts.values()))
    if count is None or len(set(counts.values())) > 1:
        shapes = ", ".join(f"{name} {list(array.shape)}" for name, array in arrays.items())
        raise UserError(f"{label}: axis 0 of every array must be the sample, but the shapes are {shapes}.")
    return [{name: np.asarray(array[index]) for name, array in arrays.items()} for index in range(count)]
