"""What a speech model's feature extractor makes of audio. `recipe` is an input's `features` in model.json."""

from __future__ import annotations

from typing import Any

import numpy as np

from .audio import fit_audio


def input_from_audio(audio: Any, port: dict[str, Any]) -> tuple[Any, int]:
    """The audio as that input takes it, and the number of audio values that it has room for."""
    recipe = port["features"]
    values = extract_features(audio, port["sample_rate"], recipe)
    if recipe["kind"] == "log_mel":
        return values[None], recipe["length"]
    fitted = fit_audio(values, port["shape"])  # padded afterwards, so that the silence does not shift the mean
    return fitted, fitted.size


def extract_features(audio: Any, rate: int, recipe: dict[str, Any]) -> Any:
    """The features of mono audio, with no batch axis."""
    if recipe["kind"] == "log_mel":
        return _log_mel(audio, rate, recipe).astype(np.float32)
    return (audio - audio.mean()) / np.sqrt(audio.var() + np.float32(1e-7)) if recipe["normalize"] else audio


def _log_mel(audio: Any, rate: int, recipe: dict[str, Any]) -> Any:
    """Whisper's spectrogram, bands × frames."""
    length, window, hop = recipe["length"], recipe["window"], recipe["hop"]
    padded = np.pad(np.pad(audio[:length], (0, max(length - len(audio), 0))), window // 2, "reflect")
    starts = np.arange(0, len(padded) - window + 1, hop)[:-1]
    frames = padded[starts[:, None] + np.arange(window)] * np.hanning(window + 1)[:-1]
    power = np.abs(np.fft.rfft(frames)) ** 2
    levels = np.log10(np.maximum(_mel_filters(rate, recipe) @ power.T, 1e-10))
    return (np.maximum(levels, levels.max() - 8) + 4) / 4


def _mel_filters(rate: int, recipe: dict[str, Any]) -> Any:
    """Triangles of equal area, up to 8 kHz on Slaney's scale. That is linear up to 1 kHz, which is 15 mels."""
    step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(8) / step, recipe["bands"] + 2)
    edges = np.where(mels < 15, mels * 200 / 3, 1000 * np.exp((mels - 15) * step))[:, None]
    low, middle, high = edges[:-2], edges[1:-1], edges[2:]
    hertz = np.linspace(0, rate // 2, recipe["window"] // 2 + 1)
    triangles = np.minimum((hertz - low) / (middle - low), (high - hertz) / (high - middle))
    return np.maximum(triangles, 0) * 2 / (high - low)
