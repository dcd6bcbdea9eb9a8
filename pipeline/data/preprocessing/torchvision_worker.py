"""torchvision's decoder and resize, in a child process."""

from pathlib import Path

import torch
from torchvision import io
from torchvision.transforms.v2 import functional

from paritygate.pipeline._support.arrays import Array


class Worker:
    def decode(self, path: Path, gray: bool) -> Array:
        mode = io.ImageReadMode.GRAY if gray else io.ImageReadMode.RGB
        pixels = io.decode_image(str(path), mode, apply_exif_orientation=True).permute(1, 2, 0).numpy()
        return pixels[..., 0].copy() if gray else pixels.copy()

    def scale(self, pixels: Array, width: int, height: int) -> Array:
        return functional.resize(torch.tensor(pixels).permute(2, 0, 1), [height, width]).permute(1, 2, 0).numpy().copy()
