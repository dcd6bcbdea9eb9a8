"""Reading one sample for one input: an image, audio, a text, an array, or a file for the user's own function."""

import json
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from paritygate.pipeline._support.arrays import Array
from paritygate.pipeline._support.errors import UserError
from paritygate.pipeline._support.extras import require_extra
from paritygate.pipeline._support.files import read_text, write_text
from paritygate.pipeline._support.pretrained import (
    FEATURES,
    PROCESSOR,
    audio_settings,
    require_loadable,
    sentence_config,
    settings_in,
)
from paritygate.pipeline._support.process.child import Child
from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline._support.user_code.loading import user_child
from paritygate.pipeline._support.user_code.watching import Reads
from paritygate.pipeline.data import decode
from paritygate.pipeline.data.bit_depths import BitDepths
from paritygate.pipeline.data.items import Item
from paritygate.pipeline.data.listing import AUDIO_SUFFIXES
from paritygate.pipeline.data.ports import input_ports, is_dynamic
from paritygate.pipeline.runtime.audio import as_frames, fit_audio
from paritygate.pipeline.runtime.tokens import TOKENIZER, Tokens
from paritygate.schemas.jobs import CalibrateJob
from paritygate.schemas.ports import LogMel, Port

if TYPE_CHECKING:
    from paritygate.pipeline.data.worker import Worker

Shape = list[int | str]  # a name stands for any length


class RowReader:
    """Reads each sample's inputs. What an application needs for that too, such as a tokenizer, goes into `assets`."""

    def __init__(self, job: CalibrateJob, assets: Path, workspace: Workspace, resources: ExitStack) -> None:
        self._job, self._assets, self._workspace, self._resources = job, assets, workspace, resources
        self._depths = BitDepths()
        self._child: Child[Worker] | None = None
        self.photos: dict[str, tuple[int, int]] = {}  # by label, the width and height before the resize
        self.cut: set[str] = set()  # the labels of texts and audio that were too long for the shape asked for
        if job.tokenizer:
            self._save_tokenizer(Path(job.tokenizer))
        if job.features:
            write_text(assets / PROCESSOR, json.dumps(audio_settings(Path(job.features)), indent=2) + "\n")
            for port in (one for one in input_ports(job) if one.features):
                self._features(None, port)  # the samples may be arrays, which show nothing of the recipe

    def row(self, item: Item, port: Port, shape: Shape) -> Array:
        """One input of an item, with a batch axis. Images, text and audio are fitted to `shape`; arrays are not."""
        source = item.sources[port.name]
        if isinstance(source, list):
            return self._tokenized(source, item, port, shape)
        if not isinstance(source, Path):
            return self.of_array(source(), item.label, port, shape)
        if port.pixels:
            pixels = np.asarray(self._depths.read(source, port.pixels.color == "gray"))
            return self._fitted(pixels, item.label, port, shape)
        array = self._decoded(source, port)
        fitted = array
        if port.sample_rate and not isinstance(port.features, LogMel):
            fitted = fit_audio(array.ravel(), port.shape)
        self.cut.update([item.label] * (fitted.size < array.size))
        return self.of_array(fitted, item.label, port, shape)

    def steps(self, item: Item, port: Port) -> Array:
        """One input of a stream, with time as axis 0. Audio is cut into frames."""
        source = item.sources[port.name]
        if isinstance(source, list) or (isinstance(source, Path) and port.pixels):
            raise UserError(f"{item.label} is no stream. With `state`, give a .npz or an audio file for each stream.")
        array = self._decoded(source, port) if isinstance(source, Path) else source()
        is_audio = isinstance(source, Path) and port.sample_rate and not is_dynamic(port)
        return as_frames(array, [int(one) for one in port.shape]) if is_audio else array

    def of_array(self, array: Array, label: str, port: Port, shape: Shape) -> Array:
        """Checks an array against its input, and returns it with a batch axis. Pixels are resized to `shape`."""
        if port.pixels and array.dtype == np.uint8:
            return self._fitted(decode.array_as_pixels(array, port.pixels, label), label, port, shape)
        if (row := decode.with_batch_axis(array, port.shape)) is None:
            raise UserError(
                f'{label} has shape {list(array.shape)}, but input "{port.name}" is {port.shape}. '
                "Correct the sample, or the input's `shape`."
            )
        return decode.as_dtype(row, port, label)

    def finish(self) -> Reads | None:
        """Checks the set as a whole. Returns the files that the user's code has read, if any ran."""
        self._depths.check()
        if not self._child:
            return None
        self._child.remote.check_depths()
        return self._child.remote.reads()

    def _decoded(self, path: Path, port: Port) -> Array:
        job, settings = self._job, self._job.inputs[port.name]
        is_audio, key = path.suffix.lower() in AUDIO_SUFFIXES, f"models.{job.model}.inputs.{port.name}"
        if isinstance(function := settings.preprocess, str):
            return self._worker().preprocess(function, tuple(job.code), path, settings.sample_rate)
        if is_audio and job.features and port.name in FEATURES:
            return self._features(path, port)
        if settings.sample_rate:
            return decode.read_audio(path, settings.sample_rate)
        example = "preprocess: {mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}"
        if is_audio:
            raise UserError(f"{path} is audio, so {key} needs the model's rate, as in sample_rate: 16000.")
        raise UserError(f"{path} is not an array, so {key} needs `preprocess`, as in {example}.")

    def _features(self, path: Path | None, port: Port) -> Array:
        job, folder = self._job, Path(str(self._job.features))
        require_loadable(folder, job.trust_remote_code)
        key = f"models.{job.model}.inputs.{port.name}"
        return self._worker().features(folder, job.trust_remote_code, path, port, key)

    def _fitted(self, pixels: Array, label: str, port: Port, shape: Shape) -> Array:
        assert port.pixels
        self.photos.setdefault(label, (pixels.shape[1], pixels.shape[0]))
        return decode.fitted_pixels(pixels, port.pixels, port, [int(length) for length in shape])

    def _tokenized(self, texts: list[str], item: Item, port: Port, shape: Shape) -> Array:
        if not port.tokens:
            raise UserError(
                f'{item.label} is text, but a tokenizer cannot fill input "{port.name}". '
                "It fills inputs of shape [1, length] and type int64."
            )
        row = self._tokens.encode(texts, port.model_dump(), shape[1])
        if isinstance(shape[1], int) and self._tokens.counts(texts, port.model_dump())[1] > shape[1]:
            self.cut.add(item.label)
        return self.of_array(row, item.label, port, shape)

    @cached_property
    def _tokens(self) -> Tokens:
        if not (self._assets / TOKENIZER).exists():
            raise UserError(
                f"{self._job.tokenizer} has a tokenizer that runs only in Python. Save its tokens in a .npz."
            )
        try:
            return Tokens(self._assets / TOKENIZER)
        except Exception as error:  # tokenizers raises no narrower one
            raise UserError(f"{self._job.tokenizer} is no tokenizer ({error}). Give a tokenizer.json.") from None

    def _save_tokenizer(self, path: Path) -> None:
        if path.is_dir():
            require_loadable(path, self._job.trust_remote_code)
            text = self._worker().tokenizer(path, self._job.trust_remote_code)
        else:
            require_extra("huggingface", str(path))
            text = read_text(path)
        if text:
            write_text(self._assets / TOKENIZER, text)
        if text and self._job.encoder and settings_in(sentence_config(Path(self._job.encoder))).get("do_lower_case"):
            from tokenizers import normalizers

            own = self._tokens.tokenizer
            own.normalizer = normalizers.Sequence([normalizers.Lowercase(), *filter(None, [own.normalizer])])
            write_text(self._assets / TOKENIZER, own.to_str())

    def _worker(self) -> "Worker":
        if not self._child:
            child = user_child("preprocess", f"{__package__}.worker", self._workspace, self._job.env)
            self._child = self._resources.enter_context(child)
        return self._child.remote
