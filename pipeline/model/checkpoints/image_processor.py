"""Finding the `preprocess` recipe that equals a Hugging Face image processor, by running that on test images."""

import json
import math
from collections.abc import Iterator
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from paritygate.pipeline._support.arrays import Array, rms
from paritygate.pipeline._support.errors import UserError
from paritygate.pipeline._support.pretrained import CONFIG, loading_options, require_loadable, settings_in
from paritygate.pipeline._support.user_code.loading import blaming_user
from paritygate.pipeline.data.decode import height_and_width
from paritygate.pipeline.data.ports import input_port
from paritygate.pipeline.runtime.images import fit_pixels
from paritygate.pipeline.runtime.tensors import to_tensor
from paritygate.schemas.params import Input
from paritygate.schemas.ports import Port

TOLERANCE = 0.5  # RMS, in grey levels of 255: room for rounded constants, and none for another filter or crop
LONGEST_SIDE = 512  # of the square for a processor that keeps each image's proportions
_FILTERS = ("bilinear", "bicubic", "nearest", "lanczos")
_SIDE = 200  # of the test images whose size does not matter
Recipe = dict[str, Any]  # the keys of `preprocess`


class ImageProcessor:
    """A folder's processor. It takes RGB or grey pixels, and gives a tensor of channels × height × width."""

    def __init__(self, folder: Path, is_trusted: bool) -> None:
        require_loadable(folder, is_trusted)
        from transformers import AutoImageProcessor

        self._folder, self._config = folder, settings_in(folder / CONFIG)
        stated = (self._config.get("pretrained_cfg") or {}).get("input_size", [self._config.get("num_channels")])
        self.channels = 1 if stated[0] == 1 else 3
        with blaming_user(f"The image processor of {folder} cannot be loaded"):
            # Its Pillow form gives the same bits on every machine. torchvision's rounds some pixels the other way.
            self._process = AutoImageProcessor.from_pretrained(folder, backend="pil", **loading_options(is_trusted))

    def __call__(self, pixels: Array) -> Array:
        with blaming_user(f"The image processor of {self._folder} fails"):
            tensor = np.asarray(self._process(Image.fromarray(pixels), return_tensors="pt")["pixel_values"][0])
            if tensor.ndim != 3 or len(tensor) != self.channels:
                raise ValueError(f"it gives {list(tensor.shape)}, and not one image of {self.channels} channels")
            return tensor.astype(np.float32)

    @cached_property
    def settings(self) -> dict[str, Any]:
        """The `shape` and `preprocess` that come nearest to the processor."""
        if self._size:
            size, resizes = self._size, list(self._resizes(*self._size))
        else:
            size, resizes = self._square(), [{"interpolation": one} for one in _FILTERS]

        def error(resize: Recipe, tests: list[tuple[Array, Array]]) -> float:
            port = self._port(resize | self._colors)
            return max(self._error(_prepared(image, port, *tensor.shape[1:]), tensor) for image, tensor in tests)

        likely = sorted(resizes, key=lambda one: error(one, self._tests[:1]))[:8]
        best = min(likely, key=lambda one: error(one, self._tests))
        return {"shape": [1, self.channels, *size], "preprocess": best | self._colors}

    def require_same(self, port: Port, shape: list[int], key: str, photo: tuple[str, Array] | None = None) -> None:
        """Raises UserError unless the input's recipe gives what the processor does: on a photo, or on test images."""
        name, tests = (photo[0], [(photo[1], self(photo[1]))]) if photo else ("a test image", self._tests)
        if not (fault := self._fault(port, height_and_width(port, shape), tests)):
            return
        nearest = self.settings
        if self._fault(self._port(nearest["preprocess"]), nearest["shape"][2:], tests + self._tests):
            fix = (
                "No recipe does what that processor does. Set `preprocess: path.py:function`, with a function that "
                'returns processor(image, return_tensors="pt")["pixel_values"]. Your application must then do the same.'
            )
        else:
            fix = "These settings agree with it:" + "".join(f"\n    {k}: {json.dumps(v)}" for k, v in nearest.items())
        raise UserError(
            f"{key} does not prepare images as the processor of {self._folder} does: on {name}, {fault}. {fix}\n"
            "  If it differs on purpose, give the model `check_processor: false`."
        )

    def _fault(self, port: Port, size: tuple[int, int], tests: list[tuple[Array, Array]]) -> str | None:
        assert port.pixels
        for image, tensor in tests:
            if not self._size:  # a runtime takes one shape, so the size and any letterbox are the user's to choose
                own = port.pixels.resize
                box = {"resize": own.mode, "align": own.align, "pad_value": own.pad_value}
                recipe = self.settings["preprocess"] | (box if own.mode == "letterbox" else {})
                tensor = _prepared(image, self._port(recipe), *size)
            if (shape := (len(port.pixels.mean), *size)) != tensor.shape:
                return f"it gives {list(shape)}, and the processor {list(tensor.shape)}"
            if not (error := self._error(_prepared(image, port, *size), tensor)) <= TOLERANCE:
                return f"they differ by {error:.3g} of 255 grey levels"
        return None

    def _error(self, got: Array, tensor: Array) -> float:
        return rms((got - tensor) / self._levels[1][:, None, None])

    def _port(self, recipe: Recipe) -> Port:
        settings = {"shape": [1, self.channels, "height", "width"], "layout": "nchw", "preprocess": recipe}
        return input_port("image", Input.model_validate(settings))

    def _image(self, values: Any, height: int = _SIDE, width: int = _SIDE) -> Array:
        pixels = np.broadcast_to(values, (height, width, 3)).astype(np.uint8)
        return np.ascontiguousarray(pixels if self.channels == 3 else pixels[..., 0])

    @cached_property
    def _size(self) -> tuple[int, int] | None:
        """The height and width that it gives. None if they depend on the image."""
        wide, tall = (self(self._image(0, *size)).shape[1:] for size in [(_SIDE, 2 * _SIDE), (2 * _SIDE, _SIDE)])
        return (wide[0], wide[1]) if wide == tall else None

    def _square(self) -> tuple[int, int]:
        size = {key: value for key, value in (self._process.to_dict().get("size") or {}).items() if value}
        if "height" in size:
            return size["height"], size["width"]
        side = size.get("shortest_edge") or self._config.get("image_size") or size.get("longest_edge") or 224
        return (min(side, LONGEST_SIDE),) * 2

    @cached_property
    def _tests(self) -> list[tuple[Array, Array]]:
        """Noise images, each with the processor's tensor. Widths one pixel apart show how it rounds a crop."""
        side, random = max(self._size or [_SIDE]) * 3 // 2 + 1, np.random.default_rng(0)
        sizes = [(side // 3, side // 2), (side, side * 7 // 5), (side * 2 + 1, side)]
        sizes += [(side, side + more) for more in range(8 if self._size else 0)]
        return [(image := self._image(random.integers(0, 256, (*size, 3)), *size), self(image)) for size in sizes]

    def _response_to(self, color: Any) -> Array:
        tensor = self(self._image(color))
        return tensor[:, tensor.shape[1] // 2 - 1, tensor.shape[2] // 2 - 1].astype(np.float64)

    @cached_property
    def _levels(self) -> tuple[Array, Array]:
        """For each channel, the value of black and the step for one grey level."""
        black, white = self._response_to(0), self._response_to(255)
        return (
            (black, (white - black) / 255)
            if (white > black).all()
            else (0 * self._response_to(0), np.ones(self.channels))
        )

    @cached_property
    def _colors(self) -> Recipe:
        black, step = self._levels
        divide = 1 if (step > 0.25).all() else 255
        mean, std = ([round(float(one), 6) + 0.0 for one in own / divide] for own in (-black / step, 1 / step))
        is_bgr = ((self._response_to([255, 0, 0]) - black) / step).argmax() == 2
        stated = {"color": "bgr" if is_bgr else "rgb", "divide": divide, "mean": mean, "std": std}
        usual = ["rgb", 255, [0] * self.channels, [1] * self.channels]
        return {key: value for (key, value), one in zip(stated.items(), usual, strict=True) if value != one}

    def _resizes(self, height: int, width: int) -> Iterator[Recipe]:
        """The resizes that it could be making, simplest first. A ramp image shows how much of the width it keeps."""
        black, step = self._levels
        ramp = self(self._image(np.arange(256)[:, None], 256, 256))[0, height // 2, width // 8 : width - width // 8]
        slope = np.polyfit(np.arange(len(ramp)), np.nan_to_num(ramp), 1)[0] / step[0]
        scaled = round(256 / slope) if slope * width > 64 else width
        fractions = [_fraction(width, height, one) for one in range(max(scaled - 2, width), scaled + 3)]
        corner = self(self._image(0, _SIDE, 2 * _SIDE))[0, -1, -1]
        pad = int(np.clip(np.nan_to_num((corner - black[0]) / step[0]).round(), 0, 255))
        modes: list[Recipe] = [{}]
        for mode, fraction, align in product(
            ("center_crop", "stretch_crop"), fractions, ({}, {"align": "center_floor"})
        ):
            modes.append({"resize": mode, "crop_fraction": fraction} | align)
        modes += [{"resize": "letterbox", "align": align, "pad_value": pad} for align in ("center", "top_left")]
        return (mode | {"interpolation": one} for mode, one in product(modes, _FILTERS))


def _fraction(width: int, height: int, scaled: int) -> float:
    """The shortest `crop_fraction` that cuts `width` out of `scaled`, and the height in proportion."""
    fractions = [math.floor(width / scaled * 10**digits) / 10**digits for digits in range(1, 8)]
    wanted = scaled, height * scaled // width
    return next((one for one in fractions if (int(width / one), int(height / one)) == wanted), fractions[-1])


def _prepared(image: Array, port: Port, height: int, width: int) -> Array:
    assert port.pixels
    pixels = fit_pixels(image, width, height, port.pixels.resize.model_dump())[None]
    return to_tensor(pixels, port.model_dump() | {"layout": "nchw", "dtype": "float32"})[0]
