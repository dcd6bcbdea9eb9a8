"""Showing two answers as a person would compare them: masks in colour, and texts with their differences marked."""

import base64
import colorsys
import difflib
import io
from collections.abc import Iterator

import numpy as np

_GOLDEN = 0.618  # hues this far apart keep neighbouring class numbers distinct
_OPACITY = 150


def colour(number: int) -> str:
    return "#" + bytes(_channels(number)).hex()


def painted(mask: str) -> str:
    """A PNG of class numbers, in base64, as a data URL in the classes' colours. Class 0 is left clear."""
    from PIL import Image

    palette = np.array([[*_channels(number), _OPACITY * bool(number)] for number in range(256)], np.uint8)
    numbers = np.asarray(Image.open(io.BytesIO(base64.b64decode(mask))))
    Image.fromarray(palette[numbers]).save(data := io.BytesIO(), "PNG")
    return "data:image/png;base64," + base64.b64encode(data.getvalue()).decode()


def differences(own: str, other: str, by_word: bool) -> Iterator[tuple[str, bool]]:
    """`own` in pieces, each with whether `other` differs there. Where it lacks something, the piece is empty."""
    first, second = ([f"{word} " for word in text.split()] if by_word else list(text) for text in (own, other))
    for change, start, end, _, _ in difflib.SequenceMatcher(None, first, second, autojunk=False).get_opcodes():
        yield "".join(first[start:end]), change != "equal"


def _channels(number: int) -> list[int]:
    return [round(255 * share) for share in colorsys.hsv_to_rgb(number * _GOLDEN % 1, 0.85, 1)]
