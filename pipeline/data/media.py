"""From a sound file to its samples, and from text to tokens. This text is part of every release's run.py."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

MAX_SOUND_VALUES = 2**28
TOKENIZER = "tokenizer.json"


def open_sound(path: Path, rate: int) -> Any:
    """One channel from -1 to 1, at that rate."""
    import soundfile
    import soxr

    with path.open("rb") as raw, soundfile.SoundFile(raw) as file:
        if file.frames * max(file.channels, rate / file.samplerate) > MAX_SOUND_VALUES:
            raise ValueError(f"it has more than the limit of {MAX_SOUND_VALUES:,} values")
        sound = file.read(dtype="float32", always_2d=True).mean(1)
    return sound if file.samplerate == rate else soxr.resample(sound, file.samplerate, rate)


def fit_sound(sound: Any, shape: list[Any]) -> Any:
    """The sound as one row of an input. Where that has a fixed length, it is cut or padded with silence."""
    if all(isinstance(length, int) for length in shape[1:]) and (len(shape) > 1 or isinstance(shape[0], int)):
        wanted = int(np.prod(shape[1:] or shape))
        return np.pad(sound[:wanted], (0, max(wanted - len(sound), 0))).reshape([1, *shape[1:]] if shape[1:] else -1)
    return sound.reshape([-1 if isinstance(length, str) else 1 for length in shape])


class Tokens:
    """A tokenizer.json, with the padding and the longest length that it states."""

    def __init__(self, path: Path) -> None:
        from tokenizers import Tokenizer

        self.tokenizer = Tokenizer.from_file(str(path))
        self.padding, self.truncation = self.tokenizer.padding or {}, self.tokenizer.truncation or {}

    def encode(self, texts: list[str], port: dict[str, Any], length: Any) -> Any:
        """One text or a pair, as the input `port` takes it. It is cut or padded to `length`, if that is a number."""
        first, second = (port.get("prompt") or "") + texts[0], texts[1] if texts[1:] else None
        self.tokenizer.no_padding()
        self.tokenizer.no_truncation()
        if isinstance(length, int):
            self.tokenizer.enable_padding(**{**self.padding, "length": length, "pad_to_multiple_of": None})
            self.tokenizer.enable_truncation(**{**self.truncation, "max_length": length})
        elif self.truncation:
            self.tokenizer.enable_truncation(**self.truncation)
        return np.array([getattr(self.tokenizer.encode(first, second), port["tokens"])], np.int64)
