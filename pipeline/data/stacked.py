"""Reading one sample at a time from a stacked .npy, or from the members of a .npz."""

import math
import zipfile
from contextlib import ExitStack
from pathlib import Path
from typing import IO

import numpy as np

from paritygate.pipeline._support.arrays import Array
from paritygate.pipeline._support.errors import UserError


class Stack:
    """An array on disk whose axis 0 is the sample. Indexing it reads that sample alone."""

    def __init__(self, file: IO[bytes], path: Path) -> None:
        self._file, self._path = file, path
        first_version = np.lib.format.read_magic(file) == (1, 0)
        read_header = np.lib.format.read_array_header_1_0 if first_version else np.lib.format.read_array_header_2_0
        self.shape, fortran_order, self.dtype = read_header(file)
        if self.dtype.kind not in "fiub" or not self.shape:
            raise ValueError("not an array of numbers")
        self._start = file.tell()
        self._whole: Array | None = None
        if fortran_order:  # a sample's values are then scattered over the file
            file.seek(0)
            self._whole = np.lib.format.read_array(file)

    def __getitem__(self, index: int) -> Array:
        if self._whole is not None:
            return np.asarray(self._whole[index])
        length = math.prod(self.shape[1:]) * self.dtype.itemsize
        try:
            self._file.seek(self._start + index * length)
            return np.frombuffer(self._file.read(length), self.dtype).reshape(self.shape[1:])
        except (ValueError, EOFError, zipfile.BadZipFile):
            raise UserError(f"{self._path} is cut short or damaged at sample {index}. Save it again.") from None


def open_stacks(path: Path, files: ExitStack) -> dict[str, Stack]:
    """The arrays of a .npz by key, or that of a .npy under an empty key. Open files are added to `files`."""
    try:
        if path.suffix.lower() == ".npy":
            return {"": Stack(files.enter_context(path.open("rb")), path)}
        archive = files.enter_context(zipfile.ZipFile(path))
        return {
            name.removesuffix(".npy"): Stack(files.enter_context(archive.open(name)), path)
            for name in archive.namelist()
        }
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        raise UserError(f"{path} cannot be read as stacked arrays ({error}). Save it with numpy.save.") from None
