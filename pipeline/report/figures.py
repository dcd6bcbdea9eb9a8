"""The page's charts and thumbnails, as numbers and data that its template lays out."""

import base64
import io
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from paritygate.pipeline.data.samples import Samples

WIDTH, HEIGHT = 640, 120
MAX_BARS = 160
THUMBNAIL, DRAWING = 112, 288


@dataclass(frozen=True)
class LogAxis:
    low: int
    high: int

    @classmethod
    def over(cls, values: Sequence[float]) -> "LogAxis":
        high = math.ceil(math.log10(max([*values, 1e-9])))
        low = math.floor(math.log10(min((value for value in values if value > 0), default=1e-9)))
        return cls(min(max(low, high - 8), high - 2), high)

    def y(self, value: float) -> float:
        share = (math.log10(value) - self.low) / (self.high - self.low) if value > 0 else 0
        return round(HEIGHT * (1 - max(share, 0.01)), 1)

    def ticks(self) -> list[tuple[str, float]]:
        powers = range(self.high, self.low - 1, -1 if self.high - self.low < 6 else -2)
        return [(f"{10.0**power:g}", self.y(10.0**power)) for power in powers]


def thinned(values: Sequence[float]) -> list[float]:
    """At most MAX_BARS, each the worst of its stretch of samples."""
    return [float(chunk.max()) for chunk in np.array_split(np.array(values), min(len(values), MAX_BARS))]


@dataclass(frozen=True)
class Thumbnail:
    """A sample's first image as a data URL, with the size at which it is drawn on."""

    url: str | None = None
    width: int = DRAWING
    height: int = DRAWING


def thumbnail(samples: Samples, index: int, row: int, side: int) -> Thumbnail:
    """Row `row` of that batch, at most `side` pixels long. It has no URL if the sample holds no pixels."""
    from PIL import Image

    stored = samples.stored[index]
    images = [stored[port.name] for port in samples.index.inputs if port.pixels]
    if not images or images[0].dtype != np.uint8:
        return Thumbnail()
    pixels, data = images[0][row], io.BytesIO()
    image = Image.fromarray(pixels if pixels.shape[2] == 3 else pixels[..., 0])
    image.thumbnail((side, side))
    image.save(data, "JPEG", quality=80)
    width, height = (round(length * DRAWING / max(image.size)) for length in image.size)
    return Thumbnail("data:image/jpeg;base64," + base64.b64encode(data.getvalue()).decode(), width, height)
