"""Decoding an image file, and resizing its pixels to an input's size."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from .sizes import input_size

MAX_IMAGE_PIXELS = 250_000_000
MAX_ASPECT_RATIO = 200  # before a centre crop, a longer image is trimmed to this, so that scaling it stays cheap


def open_image(path: Path, gray: bool = False) -> Any:
    """An upright 8-bit Pillow image."""
    from PIL import Image, ImageOps

    Image.MAX_IMAGE_PIXELS = None  # Pillow's own limit is below what phone cameras take
    with Image.open(path) as stored:
        if stored.width * stored.height > MAX_IMAGE_PIXELS:
            raise ValueError(f"it has more than the limit of {MAX_IMAGE_PIXELS:,} pixels")
        image = ImageOps.exif_transpose(stored)
    if image.mode.startswith("I"):  # Pillow would clip 16-bit values to white
        image = Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
    return image.convert("L" if gray else "RGB")


def scale_pixels(pixels: Any, width: int, height: int, resize: dict[str, Any]) -> Any:
    if resize["antialias"]:
        from PIL import Image

        method = getattr(Image, resize["interpolation"].upper())
        return np.asarray(Image.fromarray(pixels).resize((width, height), method))
    import cv2

    names = {"nearest": "NEAREST", "bilinear": "LINEAR", "bicubic": "CUBIC", "lanczos": "LANCZOS4"}
    return cv2.resize(pixels, (width, height), interpolation=getattr(cv2, f"INTER_{names[resize['interpolation']]}"))


def placement(old_width: int, old_height: int, width: int, height: int, resize: dict[str, Any]) -> tuple[int, ...]:
    """The left, top, width and height that an image gets within the input. A cropped one reaches beyond it."""
    if resize["mode"] == "stretch":
        return 0, 0, width, height
    if resize["mode"] != "letterbox":
        new_width, new_height = int(width / resize["crop_fraction"]), int(height / resize["crop_fraction"])
        if resize["mode"] == "center_crop":  # rounded as torchvision's Resize rounds
            covering = old_width * new_height // old_height, old_height * new_width // old_width
            new_width, new_height = max(new_width, covering[0]), max(new_height, covering[1])
        # transformers rounds half a pixel down, and torchvision to the even number
        rounded: Any = int if resize.get("align") == "center_floor" else round
        return -rounded((new_width - width) / 2), -rounded((new_height - height) / 2), new_width, new_height
    factor = min(width / old_width, height / old_height)
    new_width, new_height = max(round(old_width * factor), 1), max(round(old_height * factor), 1)
    left, top = ((width - new_width) // 2, (height - new_height) // 2) if resize["align"] != "top_left" else (0, 0)
    return left, top, new_width, new_height


def fit_pixels(pixels: Any, width: int, height: int, resize: dict[str, Any], scale: Any = scale_pixels) -> Any:
    """Stretch, crop or letterbox to height × width × channels."""
    old_height, old_width = pixels.shape[:2]
    if resize["mode"] == "center_crop":
        old_width, old_height = (
            min(old_width, MAX_ASPECT_RATIO * old_height),
            min(old_height, MAX_ASPECT_RATIO * old_width),
        )
        left, top = (pixels.shape[1] - old_width) // 2, (pixels.shape[0] - old_height) // 2
        pixels = pixels[top : top + old_height, left : left + old_width]
    left, top, new_width, new_height = placement(old_width, old_height, width, height, resize)
    scaled = scale(pixels, new_width, new_height, resize)
    if resize["mode"] == "letterbox":
        fitted = np.full((height, width, *pixels.shape[2:]), resize["pad_value"], np.uint8)
        fitted[top : top + new_height, left : left + new_width] = scaled
    else:
        fitted = scaled[-top : height - top, -left : width - left]
    return fitted.reshape(height, width, -1)


def prepare_photo(pixels: Any, port: dict[str, Any], spec: dict[str, Any]) -> Any:
    """A batch of the photo, resized for that input. A dynamic input gets it as near to its own size as is accepted."""
    contract, usual, resize = spec["accepts"], spec["sizes"][0], port["pixels"]["resize"]
    sides = port["shape"][2:0:-1] if port["layout"] == "nhwc" else port["shape"][:1:-1]
    axes = [axis if axis in contract["dimensions"] else usual.get(axis, axis) for axis in sides]
    width, height = input_size(pixels.shape[1::-1], axes, resize["mode"], contract)
    return np.stack([fit_pixels(pixels, width, height, resize)] * usual.get(port["shape"][0], port["shape"][0]))


def place_of(photo: tuple[int, int], size: tuple[int, int], resize: dict[str, Any]) -> tuple[float, ...]:
    """`placement`, in shares of the input's `size`."""
    return tuple(one / size[at % 2] for at, one in enumerate(placement(*photo, *size, resize)))
