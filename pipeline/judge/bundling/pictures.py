"""Finding the outputs that are images, and the scale on which they hold their pixels."""

import numpy as np

from paritygate.pipeline._support.arrays import evenly
from paritygate.pipeline.gate.reference import Reference
from paritygate.schemas.decoders import Picture
from paritygate.schemas.ports import Pixels

SMALLEST_SIDE = 8
_SAMPLES_READ = 4
_OVERSHOOT = 40  # in levels of 255: a network's picture is seldom clipped
_USUAL_SCALES = (0.0, 1 / 255), (127.5, 1 / 127.5)  # the mean and norm of 0 to 1, and of -1 to 1
_LEAST_OF_255 = 64  # smaller values are more likely a depth or a count than a dark picture


def find_pictures(reference: Reference, recipe: Pixels | None) -> dict[str, Picture]:
    """A decoder for each output with no `kind` that has an image's shape. `recipe` is that of an image input."""
    pictures, few = {}, evenly(reference.samples, _SAMPLES_READ)
    for name, profile in reference.profiles.items():
        shape, is_plain = profile.mean.shape, name not in reference.kinds or reference.kinds[name].kind == "tensor"
        shape = (shape[0], 1, *shape[1:]) if len(shape) == 3 and recipe else shape
        if not is_plain or len(shape) != 4:
            continue
        channels_last = shape[1] not in (1, 3)
        channels, *sides = (shape[3], *shape[1:3]) if channels_last else shape[1:]
        if channels in (1, 3) and min(sides) >= SMALLEST_SIDE:
            own = recipe if recipe and len(recipe.mean) == channels else None
            with np.errstate(invalid="ignore"):
                low, high = np.quantile(np.stack([one[name] for one in few]).astype(np.float32), [0.005, 0.995])
            mean, norm = _scale(low, high, channels, own)
            color = own.color if own else "gray" if channels == 1 else "rgb"
            pictures[name] = Picture(channels_last=channels_last, color=color, mean=mean, norm=norm)
    return pictures


def _scale(low: float, high: float, channels: int, recipe: Pixels | None) -> tuple[list[float] | None, ...]:
    """The narrowest of the usual scales and the input's own that holds those values."""
    usual = [*_USUAL_SCALES, *[(0.0, 1.0)] * bool(high >= _LEAST_OF_255)]
    scales = [([mean] * channels, [norm] * channels) for mean, norm in usual]
    for mean, norm in sorted(scales + ([(recipe.mean, recipe.norm)] if recipe else []), key=lambda one: one[1][0]):
        if (low / np.array(norm) + mean).max() >= -_OVERSHOOT and (
            high / np.array(norm) + mean
        ).min() <= 255 + _OVERSHOOT:
            return mean, norm
    return None, None
