"""Runs the user's own `preprocess` functions, in a child process."""

import inspect
from functools import cache
from pathlib import Path

import numpy as np

from paritygate.pipeline.arrays import Array
from paritygate.pipeline.calibration.decode import read_image
from paritygate.pipeline.checkpoints.user_code import blaming_user, load_function

_loaded = cache(load_function)


class Worker:
    def preprocess(self, function: str, code: tuple[str, ...], path: Path) -> Array:
        """The function gets the path if its parameter is named like one, and else an upright RGB Pillow image."""
        call = _loaded(function, code)
        parameter = next(iter(inspect.signature(call).parameters), "").lower()
        argument = str(path) if "path" in parameter or "file" in parameter else read_image(path)
        with blaming_user(f"{function} failed on {path}"):
            result = np.asarray(call(argument))
            if result.dtype.kind not in "fiub":
                raise TypeError("it must return an array or a tensor")
            return result
