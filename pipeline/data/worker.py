"""Runs the user's own `preprocess` functions, in a child process."""

import inspect
from functools import cache
from pathlib import Path

import numpy as np

from paritygate.pipeline._support.arrays import Array
from paritygate.pipeline._support.user_code.loading import UserCodeWorker, blaming_user, load_function
from paritygate.pipeline.data.depths import BitDepths

_loaded = cache(load_function)


class Worker(UserCodeWorker):
    def __init__(self) -> None:
        super().__init__()
        self._depths = BitDepths()

    def check_depths(self) -> None:
        self._depths.check()

    def preprocess(self, function: str, code: tuple[str, ...], path: Path) -> Array:
        """The function gets the path if its parameter is named like one, and else an upright RGB Pillow image."""
        call = _loaded(function, code)
        parameter = next(iter(inspect.signature(call).parameters), "").lower()
        argument = str(path) if "path" in parameter or "file" in parameter else self._depths.read(path)
        with blaming_user(f"{function} failed on {path}"):
            result = np.asarray(call(argument))
            if result.dtype.kind not in "fiub":
                raise TypeError("it must return an array or a tensor")
            return result
