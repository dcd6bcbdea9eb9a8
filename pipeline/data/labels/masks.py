"""A mask's PNG, as class numbers."""

import base64
import io
from pathlib import Path

import numpy as np

from paritygate.pipeline._support.errors import UserError
from paritygate.pipeline.data.decode import read_image


def read_mask(path: Path) -> str:
    """The upright mask as a grey PNG in base64. The file may have a palette, be grey, or be grey in three channels."""
    from PIL import Image, ImageOps

    read_image(path)  # names a file that is broken or too large
    with Image.open(path) as stored:
        numbers = np.asarray(ImageOps.exif_transpose(stored))
    if numbers.ndim == 3:
        colours = numbers[..., :3] if numbers.shape[2] > 2 else numbers[..., :1]
        if (colours != colours[..., :1]).any():
            raise UserError(f"{path} holds colours, not class numbers. Save the masks as grey or palette PNGs.")
        numbers = colours[..., 0]
    data = io.BytesIO()
    Image.fromarray(numbers.astype(np.uint16 if numbers.max() > 255 else np.uint8)).save(data, "PNG")
    return base64.b64encode(data.getvalue()).decode()
