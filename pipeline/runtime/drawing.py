"""`run.py --draw`: the photo with its answers on it, or the output itself where that is a picture."""

from __future__ import annotations

import colorsys
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from .contract import Refused
from .masks import as_mask


def draw(photo: Any, answers: dict[str, Any], spec: dict[str, Any], path: Path) -> None:
    """Writes the image file. `photo` is None if the model was given none."""
    if spec["state"]:
        answers = {name: one[-1] for name, one in answers.items()}
    pictures = [name for name, decoder in spec["decoders"].items() if decoder["kind"] == "picture"]
    drawn = [answers[name] for name in spec["decoders"] if name not in pictures]
    if photo is not None and drawn:
        image = with_answers(Image.fromarray(photo).convert("RGB"), drawn)
    elif pictures:
        image = Image.fromarray(as_pixels(answers[pictures[0]], spec["decoders"][pictures[0]]))
    else:
        raise Refused("--draw needs a photo and an output with a `kind`, or an output that is a picture.")
    image.save(path)


def as_pixels(output: Any, decoder: dict[str, Any]) -> Any:
    """The first picture of an output, as RGB or grey bytes."""
    channels, last = 1 if decoder["color"] == "gray" else 3, decoder["channels_last"]
    sides = output.shape[-3:-1] if last else output.shape[-2:]
    values = output.reshape(-1, *sides, channels)[0] if last else output.reshape(-1, channels, *sides)[0]
    values = np.nan_to_num(values if last else values.transpose(1, 2, 0)).astype(np.float64)
    if decoder["norm"]:
        values = values / decoder["norm"] + decoder["mean"]
    else:
        values = (values - values.min()) * 255 / (np.ptp(values) or 1)
    pixels = values.round().clip(0, 255).astype(np.uint8)
    return pixels[..., 0] if channels == 1 else pixels[..., :: -1 if decoder["color"] == "bgr" else 1]


def with_answers(image: Any, answers: list[Any]) -> Any:
    """Masks, boxes and keypoints go where they belong. Other answers are listed at the top left."""
    pen, width = ImageDraw.Draw(image), max(round(min(image.size) / 240), 1)
    found = [one for answer in answers if isinstance(answer, list) for one in answer if isinstance(one, dict)]
    for one in (one for one in found if "mask" in one and (one["index"] or "box" in one)):  # 0 is the background
        image.paste(_color(one["index"]), mask=Image.fromarray(as_mask(one["mask"]).astype(np.uint8) * 110))
    for one in reversed([one for one in found if "box" in one]):
        pen.rectangle(one["box"], outline=_color(one["index"]), width=width)
        for x, y, *score in one.get("keypoints", ()):
            if min(score, default=1) >= 0.5:
                pen.ellipse([x - 2 * width, y - 2 * width, x + 2 * width, y + 2 * width], "white", "black")
        _write(pen, f"{one['label']} {one['score']:.2f}", one["box"][:2], one["index"], width, above=True)
    listed = [(answer, 0) for answer in answers if isinstance(answer, str)] + [
        (f"{one['label']} {one.get('score', one.get('share')):.2f}", one["index"]) for one in found if "box" not in one
    ]
    top = 0
    for text, number in listed:
        top = _write(pen, text, (0, top), number, width, above=False)
    return image


def _write(pen: Any, text: str, corner: Any, number: int, width: int, above: bool) -> int:
    """Writes on a patch in the class's colour, within the image. Returns the patch's lower edge."""
    try:
        font = ImageFont.load_default(6 + 5 * width)
    except TypeError:  # before Pillow 10.1 it has one size, and only Latin-1
        font, text = ImageFont.load_default(), text.encode("latin-1", "replace").decode("latin-1")
    right, bottom = (edge + 2 * width for edge in pen.textbbox((0, 0), text, font)[2:])
    left, top = max(min(corner[0], pen.im.size[0] - right), 0), max(corner[1] - bottom * above, 0)
    pen.rectangle([left, top, left + right, top + bottom], _color(number))
    pen.text((left + width, top), text, "black", font)
    return top + bottom


def _color(number: int) -> tuple[int, ...]:
    """Steps of the golden ratio keep neighbouring classes far apart in hue."""
    return tuple(round(255 * one) for one in colorsys.hsv_to_rgb((0.13 + number * 0.618034) % 1, 0.7, 1))
