"""Turning one image, audio file or array into the values of one input."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from paritygate.pipeline._support.arrays import Array
from paritygate.pipeline._support.errors import UserError
from paritygate.pipeline._support.extras import require_extra
from paritygate.pipeline.runtime.audio import open_audio
from paritygate.pipeline.runtime.images import fit_pixels, open_image
from paritygate.schemas.ports import Pixels, Port


def read_image(path: Path, gray: bool = False) -> Any:
    """An upright Pillow image. It raises UserError, naming the file, if that cannot be decoded."""
    try:
        return open_image(path, gray)
    except (OSError, ValueError, SyntaxError, EOFError) as error:  # Pillow raises all four for a broken file
        raise UserError(f"{path} cannot be read as an image: {error}. Replace or remove it.") from None


def read_audio(path: Path, rate: int) -> Array:
    """Mono audio at that rate. It raises UserError, naming the file, if that cannot be decoded."""
    require_extra("audio", str(path))
    try:
        audio = open_audio(path, rate)
    except (OSError, ValueError, RuntimeError) as error:
        reason = str(getattr(error, "error_string", error)).rstrip(".")
        raise UserError(f"{path} cannot be read as audio: {reason}. Save it as WAV or FLAC, or remove it.") from None
    if not len(audio):
        raise UserError(f"{path} holds no audio. Replace or remove it.")
    return audio


def height_and_width(port: Port, shape: list[int]) -> tuple[int, int]:
    return (shape[1], shape[2]) if port.layout == "nhwc" else (shape[2], shape[3])


def fitted_pixels(pixels: Array, recipe: Pixels, port: Port, shape: list[int]) -> Array:
    """The image resized by the recipe to the input's size, with a batch axis of one."""
    height, width = height_and_width(port, shape)
    return fit_pixels(pixels, width, height, recipe.resize.model_dump())[None]


def array_as_pixels(array: Array, recipe: Pixels, label: str) -> Array:
    """A uint8 array as height × width × channels. It may have its channels first or last, in RGB order."""
    channels = len(recipe.mean)
    image = array[0] if array.ndim == 4 and len(array) == 1 else array
    if image.ndim == 3 and image.shape[2] != channels and image.shape[0] == channels:
        image = image.transpose(1, 2, 0)
    if image.shape[2:] != (channels,) and not (image.ndim == 2 and channels == 1):
        raise UserError(f"{label} has shape {list(array.shape)}, which is not one image of {channels} channels.")
    return np.ascontiguousarray(image if channels > 1 else image.reshape(image.shape[:2]))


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
