"""Taking a preprocessor's result apart into its resize, its decoder, its normalisation and its channel order."""

from dataclasses import dataclass, replace
from functools import cache
from itertools import product

import numpy as np

from paritygate.pipeline._support.arrays import Array, rms
from paritygate.pipeline.data.preprocessing import steps
from paritygate.pipeline.judge.preprocessors.sources import Photos, Preprocessed

GAIN_TOLERANCE, OFFSET_TOLERANCE = 0.02, 2.5  # a decoder or a resize moves the fit by less
_SCALES = {
    f"{library} {interpolation}": steps.library_scale(library == "Pillow", interpolation)
    for library, interpolation in product(["Pillow", "OpenCV"], ["bilinear", "bicubic", "nearest", "lanczos"])
}


@dataclass(frozen=True)
class Factors:
    """A preprocessor's result as steps that can be swapped one at a time with another's."""

    resize_name: str
    resized: Array
    decoder_share: Array  # what is left when all else is accounted for
    gain: Array
    offset: Array
    reversed: bool

    def levels(self) -> Array:
        pixels = self.resized + self.decoder_share
        return (pixels[..., ::-1] if self.reversed else pixels) * self.gain + self.offset


def factor(name: str, result: Preprocessed, photos: Photos) -> Factors:
    """Takes a result apart. Where its steps are unknown, the closest of the usual resizes is fitted."""
    ones = np.ones(photos.shape[2], np.float32)
    if result.resized is not None:
        return Factors(name, result.resized, result.levels - result.resized, ones, 0 * ones, False)
    decode, fits = cache(steps.pillow_decode), []
    modes = dict.fromkeys([photos.recipe.resize.mode, "stretch", "center_crop", "letterbox"])
    for mode, (scale_name, scale) in product(modes, _SCALES.items()):
        if scale_name.endswith("bilinear") or mode == photos.recipe.resize.mode:
            resized = photos.levels(decode, scale, mode)
            fits += [_fit(f"{scale_name}, {mode}", resized, result.levels, flipped) for flipped in (False, True)]
            fits = [min(fits, key=lambda fit: rms(fit.decoder_share))]
    return fits[0]


def _fit(name: str, resized: Array, levels: Array, flipped: bool) -> Factors:
    ordered, axes = resized[..., ::-1] if flipped else resized, (0, 1, 2)
    gain = levels.std(axes, dtype=float) / np.maximum(ordered.std(axes, dtype=float), 1e-9)
    gain = np.maximum(gain, 1e-9)
    offset = levels.mean(axes, dtype=float) - gain * ordered.mean(axes, dtype=float)
    if np.abs(gain - 1).max() < GAIN_TOLERANCE and np.abs(offset + (gain - 1) * 128).max() < OFFSET_TOLERANCE:
        gain, offset = np.ones_like(gain), np.zeros_like(offset)
    fitted = Factors(name, resized, 0 * resized, gain.astype(np.float32), offset.astype(np.float32), flipped)
    left = (levels - fitted.levels()) / fitted.gain
    return replace(fitted, decoder_share=left[..., ::-1] if flipped else left)
