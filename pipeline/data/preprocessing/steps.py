"""The decoders and resizers that applications use, behind one signature each."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from paritygate.pipeline._support.arrays import Array
from paritygate.pipeline._support.errors import UserError
from paritygate.pipeline.data.decode import read_image
from paritygate.pipeline.runtime.images import scale_pixels

Decode = Callable[[Path, bool], Array]  # to RGB, or to grey
Scale = Callable[[Array, int, int, dict[str, Any]], Array]


def pillow_decode(path: Path, gray: bool) -> Array:
    return np.asarray(read_image(path, gray))


def opencv_decode(path: Path, gray: bool) -> Array:
    import cv2

    pixels = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_GRAYSCALE if gray else cv2.IMREAD_COLOR)
    if pixels is None:
        raise UserError(f"OpenCV cannot decode {path}. Replace or remove it.")
    return np.ascontiguousarray(pixels if gray else pixels[..., ::-1])


def library_scale(antialias: bool, interpolation: str | None = None) -> Scale:
    """A resizer: Pillow's if `antialias`, and otherwise OpenCV's."""
    own = {"antialias": antialias} | ({"interpolation": interpolation} if interpolation else {})
    return lambda pixels, width, height, resize: scale_pixels(pixels, width, height, resize | own)


def child_scale(resize_in_child: Callable[[Array, int, int], Array]) -> Scale:
    """A resizer that calls a worker's method, which takes pixels with a channel axis, a width and a height."""

    def scale(pixels: Array, width: int, height: int, resize: dict[str, Any]) -> Array:
        scaled = resize_in_child(pixels.reshape(*pixels.shape[:2], -1), width, height)
        return scaled.reshape(height, width, *pixels.shape[2:])

    return scale
