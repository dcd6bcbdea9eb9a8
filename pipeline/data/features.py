"""A Hugging Face folder's feature extractor as a recipe that ships, and holding the two against each other."""

from pathlib import Path

import numpy as np
from pydantic import ValidationError

from paritygate.pipeline._support.arrays import Array
from paritygate.pipeline._support.errors import UserError
from paritygate.pipeline._support.pretrained import audio_settings
from paritygate.pipeline.runtime.features import extract_features
from paritygate.schemas.ports import LogMel, Port, Waveform

TOLERANCE = 2e-3  # of any value; they are of the order of 1, and the folder's spectrum is computed in float32
_RATE = 16000  # this and the other defaults are those of transformers


def feature_recipe(folder: Path) -> tuple[int, Waveform | LogMel] | None:
    """The sample rate and the recipe, or None if no recipe does what the folder's extractor does."""
    own = audio_settings(folder)
    name, rate = own.get("feature_extractor_type"), own.get("sampling_rate", _RATE)
    if own.get("auto_map") or not isinstance(rate, int):
        return None
    try:
        if name in ("Wav2Vec2FeatureExtractor", None) and own.get("feature_size", 1) == 1:  # early folders name none
            return rate, Waveform(normalize=own.get("do_normalize", True))
        if name == "WhisperFeatureExtractor" and not own.get("dither"):
            frames = {"window": own.get("n_fft", 400), "hop": own.get("hop_length", 160)}
            return rate, LogMel(bands=own.get("feature_size", 80), length=own.get("chunk_length", 30) * rate, **frames)
    except (ValidationError, TypeError):  # transformers says what is wrong when it loads them
        pass
    return None


def not_shipped(folder: Path) -> str | None:
    """Says so if run.py will take no audio file."""
    if not audio_settings(folder) or feature_recipe(folder):
        return None
    name = audio_settings(folder).get("feature_extractor_type", "feature extractor")
    return (
        f"The folder's {name} does not ship: only wav2vec2's and Whisper's do, without dither or code of their own. "
        "run.py takes its features as a .npy file, and your application must compute them."
    )


def trial_audio(rate: int) -> Array:
    """A rising tone in noise, with an offset, which shows any difference in bands, scale or normalisation."""
    time = np.arange(rate + 37) / rate
    noise = np.random.default_rng(0).normal(0.02, 0.01, len(time))
    return (0.3 * np.sin(np.pi * rate / 2 * time**2) + noise).astype(np.float32)


def require_same_features(own: Array, audio: Array, port: Port, key: str, label: str) -> None:
    """Raises UserError unless the port's recipe makes of the audio what the folder's extractor has made, `own`."""
    assert port.features and port.sample_rate
    shipped = extract_features(audio, port.sample_rate, port.features.model_dump())[None]
    if shipped.shape != own.shape or not np.allclose(shipped, own, rtol=TOLERANCE, atol=TOLERANCE):
        raise UserError(
            f"{key}: on {label}, the folder's feature extractor gives other values than the code that would ship. "
            f"Call the extractor from a function, with `preprocess: path.py:function` and `sample_rate: "
            f"{port.sample_rate}`. Your application must then do the same."
        )
