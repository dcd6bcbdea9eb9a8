"""Runs the user's own `preprocess` functions, and a Hugging Face folder's, in a child process."""

import inspect
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from paritygate.pipeline._support.arrays import Array
from paritygate.pipeline._support.pretrained import loading_options, longest_text
from paritygate.pipeline._support.user_code.loading import UserCodeWorker, blaming_user, load_function
from paritygate.pipeline.data.bit_depths import BitDepths
from paritygate.pipeline.data.decode import read_audio
from paritygate.pipeline.data.features import require_same_features, trial_audio
from paritygate.schemas.ports import Port

_loaded = cache(load_function)


class Worker(UserCodeWorker):
    def __init__(self) -> None:
        super().__init__()
        self._depths = BitDepths()

    def check_depths(self) -> None:
        self._depths.check()

    def preprocess(self, function: str, code: tuple[str, ...], path: Path, sample_rate: int | None = None) -> Array:
        """Calls the user's function on a file.

        It gets the path if its parameter is named like one, and otherwise the decoded audio or an upright RGB image.
        """
        call = _loaded(function, code)
        parameter = next(iter(inspect.signature(call).parameters), "").lower()
        if "path" in parameter or "file" in parameter:
            argument: object = str(path)
        else:
            argument = read_audio(path, sample_rate) if sample_rate else self._depths.read(path)
        with blaming_user(f"{function} failed on {path}"):
            result = np.asarray(call(argument))
            if result.dtype.kind not in "fiub":
                raise TypeError("it must return an array or a tensor")
            return result

    def tokenizer(self, folder: Path, is_trusted: bool) -> str | None:
        """A Hugging Face folder's tokenizer as one tokenizer.json, with its padding and the model's longest length."""
        from transformers import AutoTokenizer

        with blaming_user(f"The tokenizer of {folder} cannot be loaded"):
            whole = AutoTokenizer.from_pretrained(folder, **loading_options(is_trusted))
        if not hasattr(whole, "backend_tokenizer"):
            return None  # it runs only in Python
        plain, pad = whole.backend_tokenizer, whole.pad_token or whole.eos_token or whole.convert_ids_to_tokens(0)
        plain.enable_padding(direction=whole.padding_side, pad_id=whole.convert_tokens_to_ids(pad), pad_token=pad)
        plain.enable_truncation(longest_text(whole, folder), direction=whole.truncation_side)
        return str(plain.to_str())

    def features(self, folder: Path, is_trusted: bool, path: Path | None, port: Port, key: str) -> Array:
        """What a Hugging Face folder's feature extractor makes of an audio file.

        It raises UserError if the port's recipe gives something else. With no `path`, that is tried on made-up audio.
        """
        label = str(path or "made-up audio")
        with blaming_user(f"The feature extractor of {folder} failed on {label}"):
            extract = _extractor(folder, is_trusted)
            audio = read_audio(path, extract.sampling_rate) if path else trial_audio(extract.sampling_rate)
            own = np.asarray(extract(audio, sampling_rate=extract.sampling_rate, return_tensors="np")[port.name])
        if port.features:
            require_same_features(own, audio, port, key, label)
        return own


@cache
def _extractor(folder: Path, is_trusted: bool) -> Any:
    from transformers import AutoFeatureExtractor

    return AutoFeatureExtractor.from_pretrained(folder, **loading_options(is_trusted))
