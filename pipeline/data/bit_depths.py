"""Refusing 16-bit and float images that would decode as nearly black, or be clipped."""

from pathlib import Path
from typing import Any

import numpy as np

from paritygate.pipeline._support.errors import UserError
from paritygate.pipeline.data.decode import read_image

MIN_BRIGHTNESS = 64  # of 255: what 14 bits or fewer come to in a 16-bit file
_FIX = (
    "Save the images with 8 bits, or give `preprocess` a function that takes the path and scales them as in training."
)


class BitDepths:
    """Reads images and notes the brightest of each bit depth. One dark image is no fault, but a dark set is."""

    def __init__(self) -> None:
        self._brightest: dict[str, tuple[int, Path]] = {}

    def read(self, path: Path, gray: bool = False) -> Any:
        """Decodes an image as `read_image` does, and refuses one whose values would be cut off."""
        from PIL import Image

        image = read_image(path, gray)
        with Image.open(path) as stored:
            form = "floats" if stored.mode == "F" else "16 bits" if stored.mode[0] == "I" else None
            if not form and ";16" in str([tile[3] for tile in stored.tile]) and stored.format in ("PNG", "TIFF"):
                form = "16 bits"  # in colour, which Pillow cuts to 8 as it decodes
            if form and stored.mode[0] in "FI":
                top, values = 255 if form == "floats" else 65535, np.asarray(stored)
                if not -1 < values.min() <= values.max() < top + 1:
                    held = f"holds values from {values.min():.4g} to {values.max():.4g}"
                    raise UserError(f"{path} {held}, but {form} are read as 0 to {top}, and the rest is lost. {_FIX}")
        if form:
            self._brightest[form] = max(self._brightest.get(form, (0, path)), (int(np.max(image)), path))
        return image

    def check(self) -> None:
        for form, (level, path) in self._brightest.items():
            if level < MIN_BRIGHTNESS:
                likely = "0 to 1" if form == "floats" else "10, 12 or 14 bits"
                raise UserError(
                    f"{path} is stored in {form}, and no such image decodes to more than {level} of 255. They "
                    f"probably hold {likely}, and the model would see them all but black. {_FIX}"
                )
