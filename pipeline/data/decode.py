"""Turning one picture, sound or array into the values of one input."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from paritygate.pipeline._support.arrays import Array
from paritygate.pipeline._support.errors import UserError
from paritygate.pipeline._support.extras import require_extra
from paritygate.pipeline.data.images import fit_pixels, open_image
from paritygate.pipeline.data.media import open_sound
from paritygate.schemas.ports import Pixels, Port


def read_image(path: Path, gray: bool = False) -> Any:
    """An upright Pillow image. It raises UserError, naming the file, if that cannot be decoded."""
    try:
        return open_image(path, gray)
    except (OSError, ValueError, SyntaxError, EOFError) as error:  # Pillow raises all four for a broken file
        raise UserError(f"{path} cannot be read as an image: {error}. Replace or remove it.") from None


def read_sound(path: Path, rate: int) -> Array:
    """One channel at that rate. It raises UserError, naming the file, if that cannot be decoded."""
    require_extra("audio", str(path))
    try:
        sound = open_sound(path, rate)
    except (OSError, ValueError, RuntimeError) as error:
        reason = str(getattr(error, "error_string", error)).rstrip(".")
        raise UserError(f"{path} cannot be read as a sound: {reason}. Save it as WAV or FLAC, or remove it.") from None
    if not len(sound):
        raise UserError(f"{path} holds no sound. Replace or remove it.")
    return sound


def height_and_width(port: Port, shape: list[int]) -> tuple[int, int]:
    return (shape[1], shape[2]) if port.layout == "nhwc" else (shape[2], shape[3])


def fitted_pixels(pixels: Array, recipe: Pixels, port: Port, shape: list[int]) -> Array:
    """The picture resized by the recipe to the input's size, with a batch axis of one."""
    height, width = height_and_width(port, shape)
    return fit_pixels(pixels, width, height, recipe.resize.model_dump())[None]


def array_as_pixels(array: Array, recipe: Pixels, label: str) -> Array:
    """A uint8 array as height × width × channels. It may have its channels first or last, in RGB order."""
    channels = len(recipe.mean)
    picture = array[0] if array.ndim == 4 and len(array) == 1 else array
    if picture.ndim == 3 and picture.shape[2] != channels and picture.shape[0] == channels:
        picture = picture.transpose(1, 2, 0)
    if picture.shape[2:] != (channels,) and not (picture.ndim == 2 and channels == 1):
        raise UserError(f"{label} has shape {list(array.shape)}, which is not one picture of {channels} channels.")
    return np.ascontiguousarray(picture if channels > 1 else picture.reshape(picture.shape[:2]))


def with_batch_axis(array: Array, shape: Sequence[int | str]) -> Array | None:
    """The array as a whole batch or as one row of it; None if it is neither. A name in `shape` fits any length."""
    row = array if array.ndim == len(shape) else array[None]
    if row.ndim == len(shape) - 1 > 1 and shape[1] == 1:  # nor has it the axis of its one channel
        row = row[None]
    wanted = [1 if row.shape[:1] == (1,) else shape[0], *shape[1:]]
    fits = row.ndim == len(shape) and all(isinstance(b, str) or a == b for a, b in zip(row.shape, wanted, strict=True))
    return row if fits else None


def as_dtype(array: Array, port: Port, label: str) -> Array:
    """The array in the input's type. It raises UserError if values would be lost, or look like raw pixels."""
    subject = f'{label}: input "{port.name}"'
    with np.errstate(all="ignore"):
        converted = array.astype(port.dtype)
    if not np.isfinite(converted).all() or not np.isfinite(array).all():
        raise UserError(f"{subject} holds NaN or infinity. Replace or remove that sample.")
    if port.dtype != "float32" and not np.array_equal(converted, array):
        raise UserError(f"{subject} holds values that {port.dtype} cannot. Correct the data or the input's `dtype`.")
    normalises = port.pixels and (any(port.pixels.mean) or set(port.pixels.norm) != {1.0})
    if normalises and array.min() >= 0 and 32 < array.max() <= 255 and np.array_equal(array, np.round(array)):
        raise UserError(
            f"{subject} looks like 0-255 pixels, but only uint8 arrays go through `preprocess`. "
            "Save pixels as uint8, or save tensors that are already normalised."
        )
    return converted
