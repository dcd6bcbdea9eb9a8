"""Decoding an audio file, and fitting it to an input's length."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

MAX_AUDIO_VALUES = 2**28


def open_audio(path: Path, rate: int) -> Any:
    """Mono samples from -1 to 1, resampled to `rate`."""
    import soundfile
    import soxr

    with path.open("rb") as raw, soundfile.SoundFile(raw) as file:
        if file.frames * max(file.channels, rate / file.samplerate) > MAX_AUDIO_VALUES:
            raise ValueError(f"it has more than the limit of {MAX_AUDIO_VALUES:,} values")
        audio = file.read(dtype="float32", always_2d=True).mean(1)
    return audio if file.samplerate == rate else soxr.resample(audio, file.samplerate, rate)


def fit_audio(audio: Any, shape: list[Any]) -> Any:
    """The audio as one row of an input. Where that has a fixed length, it is cut or padded with silence."""
    if all(isinstance(length, int) for length in shape[1:]) and (len(shape) > 1 or isinstance(shape[0], int)):
        wanted = int(np.prod(shape[1:] or shape))
        return np.pad(audio[:wanted], (0, max(wanted - len(audio), 0))).reshape([1, *shape[1:]] if shape[1:] else -1)
    return audio.reshape([-1 if isinstance(length, str) else 1 for length in shape])


def as_frames(audio: Any, shape: list[int]) -> Any:
    """Audio as a stream of inputs of that shape. What does not fill a last frame is left out."""
    length = int(np.prod(shape))
    return audio[: len(audio) // length * length].reshape(-1, *shape)
