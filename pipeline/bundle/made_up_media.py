"""Synthetic images and audio. They depend on a random generator and a size, and on nothing of the user's."""

import numpy as np
from PIL import Image, ImageDraw

from paritygate.pipeline._support.arrays import Array

SHAPES, LINES_OF_TEXT = 120, 3
_FORMANTS = ((300, 850), (900, 2300), (2400, 3200))  # the ranges of a vowel's resonances, in Hz


def draw_image(random: np.random.Generator, height: int, width: int) -> Array:
    """Height × width × 3 values from 0 to 1: overlapping shapes of all sizes, and a few lines like writing.

    That has the edges and the spectrum of a photo. Each image has its own strong tint, so that the channels differ.
    """
    side, tint = max(height, width, 64), random.permutation([0.2, 0.5, 0.8])
    image = Image.new("RGB", (side, side), _color(tint))
    canvas = ImageDraw.Draw(image)
    for radius in side * np.sort(0.02 * 20 ** (random.random(SHAPES) ** random.uniform(2, 6)))[::-1]:
        center, half = random.uniform(0, side, 2), radius * random.uniform(0.4, 1, 2)
        fill, form = _color(tint + random.normal(0, 0.22) + random.normal(0, 0.14, 3)), random.integers(3)
        if form == 0:
            canvas.polygon((center + half * random.uniform(-1.5, 1.5, (4, 2))).ravel().tolist(), fill)
        else:
            (canvas.ellipse if form == 1 else canvas.rectangle)([*(center - half), *(center + half)], fill)
    image = image.crop((0, 0, max(side * width // max(height, width), 1), max(side * height // max(height, width), 1)))
    for _ in range(LINES_OF_TEXT):  # where only the hue differs, it takes the right channels to read them
        paper = random.uniform(0.2, 0.8, 3)
        _write(image, random, paper, paper[::-1] + random.normal(0, 0.1))
    _write(image, random, 0.7 + 0.3 * tint, 0.2 * tint)
    pixels = np.asarray(image.resize((width, height), Image.Resampling.BILINEAR)) / 255
    return np.clip(pixels + random.normal(0, 0.015, pixels.shape), 0, 1)


def _write(image: Image.Image, random: np.random.Generator, paper: Array, ink: Array) -> None:
    """Random letters, for models that respond only to text."""
    line = Image.new("RGB", (90, 16), _color(paper))
    letters = "".join(map(chr, random.integers(ord("a"), ord("z") + 1, 14)))
    ImageDraw.Draw(line).text((3, 1), letters, _color(ink))
    scale = min(image.width / line.width * random.uniform(0.35, 0.6), image.height / line.height)
    line = line.resize((max(int(line.width * scale), 1), max(int(line.height * scale), 1)), Image.Resampling.BICUBIC)
    image.paste(line, tuple(random.integers(np.subtract(image.size, line.size) + 1).tolist()))


def _color(values: Array) -> tuple[int, ...]:
    return tuple((255 * np.clip(values, 0, 1)).astype(int).tolist())


def draw_audio(random: np.random.Generator, length: int, rate: int) -> Array:
    """That many samples with an RMS of 1: vowels, hisses and pauses, each about as long as a syllable."""
    pieces, pitch = list[Array](), random.uniform(90, 240)
    while sum(map(len, pieces)) < length:
        count = max(min(int(rate * random.uniform(0.1, 0.3)), length // 3), 4)
        form = random.choice(["vowel", "hiss", "pause"], p=[0.6, 0.2, 0.2]) if pieces else "vowel"
        syllable = _vowel(random, count, rate, pitch) if form == "vowel" else random.normal(0, 0.3, count)
        pieces.append(syllable * np.hanning(count) ** 0.5 * random.uniform(0.5, 1) * (form != "pause"))
    audio = np.concatenate(pieces)[:length] + random.normal(0, 0.01, length)
    return audio / np.sqrt(np.mean(audio**2))


def _vowel(random: np.random.Generator, count: int, rate: int, pitch: float) -> Array:
    start, end = pitch * random.uniform(0.85, 1.15, 2)
    phase = 2 * np.pi * np.cumsum(np.linspace(start, end, count)) / rate
    harmonics = np.arange(1, max(int(min(rate / 2.4, 4000) / pitch), 1) + 1)
    gains = sum(1 / (1 + ((harmonics * pitch - random.uniform(*band)) / 90) ** 2) for band in _FORMANTS)
    return np.sum(np.sin(np.outer(phase, harmonics)) * gains / np.sqrt(harmonics), axis=1)
