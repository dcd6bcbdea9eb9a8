"""Every form of calibration set, as a list of items with one source for each input."""

import random
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

from paritygate.pipeline._support.arrays import Array
from paritygate.pipeline._support.errors import UserError, some
from paritygate.pipeline.data import listing
from paritygate.pipeline.data.array_files import load_arrays
from paritygate.pipeline.data.stacked import open_stacks
from paritygate.pipeline.data.texts import read_texts
from paritygate.schemas.jobs import CalibrateJob
from paritygate.schemas.params import Input

T = TypeVar("T")
Source = Path | list[str] | Callable[[], Array]  # a file for `preprocess` to read, one or two texts, or an array


@dataclass(frozen=True)
class Item:
    """One sample before it is decoded: its name in reports, and a file or an array for each input."""

    label: str
    sources: dict[str, Source]


def find_items(path: Path, job: CalibrateJob, files: ExitStack) -> list[Item]:
    """The samples of a folder, a stacked array, a list, a text or a single file. Open files are added to `files`."""
    inputs = {name: settings for name, settings in job.inputs.items() if name not in job.state}
    names = list(inputs)
    if not path.exists():
        raise UserError(f"{path} does not exist. Correct the path, or run the stage that makes it first.")
    if path.is_dir():
        items = [_item(row, names, job) for row in _folder_rows(path, inputs, bool(job.features))]
    elif path.suffix.lower() in listing.ARRAY_SUFFIXES and not job.state:
        items = _stacked_items(path, names, files)
    elif listing.is_list_file(path, bool(job.tokenizer)):
        items = [_item(row, names, job) for row in listing.read_list(path, len(names))]
    elif listing.is_list_file(path):
        rows = enumerate(read_texts(path, job.columns or ()))
        items = [Item(f"{_label(path)}[{at}]", dict.fromkeys(names, texts)) for at, (_, texts) in rows]
    else:
        items = [_item([path], names, job)]
    if not items:
        raise UserError(
            f"{path} holds no images or arrays, audio files or lines of text. Put 20 or more real samples there."
        )
    return items


def capped(items: list[Item], limit: int | None) -> list[Item]:
    """A seeded choice of at most `limit` items, in their order."""
    if not limit or len(items) <= limit:
        return items
    return [items[index] for index in sorted(random.Random(0).sample(range(len(items)), limit))]


def _folder_rows(folder: Path, inputs: Mapping[str, Input], takes_audio: bool) -> list[list[Path]]:
    if len(inputs) > 1 and all((folder / name).is_dir() for name in inputs):
        return _rows_by_subfolder(folder, inputs)
    return [[file] for file in _samples_in(folder, list(inputs.values()), takes_audio)]


def _samples_in(folder: Path, inputs: list[Input], takes_audio: bool = False) -> list[Path]:
    """The folder's files of the one kind that the inputs take. Others are taken for labels or previews."""
    files = listing.set_files(folder)
    arrays, images, audio = (
        [file for file in files if file.suffix.lower() in suffixes]
        for suffixes in (listing.ARRAY_SUFFIXES, listing.IMAGE_SUFFIXES, listing.AUDIO_SUFFIXES)
    )
    if audio and (takes_audio or any(one.sample_rate for one in inputs)):
        return audio
    return (images or arrays or audio) if any(one.preprocess for one in inputs) else (arrays or images or audio)


def _rows_by_subfolder(folder: Path, inputs: Mapping[str, Input]) -> list[list[Path]]:
    columns = {
        name: {file.relative_to(folder / name).with_suffix(""): file for file in _samples_in(folder / name, [settings])}
        for name, settings in inputs.items()
    }
    stems = sorted({stem for found in columns.values() for stem in found})
    for name, found in columns.items():
        if missing := [str(stem) for stem in stems if stem not in found]:
            raise UserError(f"{folder / name} has no file for {some(missing)}. Give every input the same file names.")
    return [[found[stem] for found in columns.values()] for stem in stems]


def _item(row: list[Path], names: list[str], job: CalibrateJob) -> Item:
    if len(row) == 1 and row[0].suffix.lower() == ".npz":
        row = row * len(names)
    if len(row) != len(names):
        raise UserError(
            f"{row[0]} gives one input, but the model has {len(names)}. Use a .npz per sample with the keys "
            f"{some(names)}, a subfolder per input, or a list file with a path per input on each line."
        )
    sources: dict[str, Source] = {
        name: partial(_read_array, file, name, len(names)) if file.suffix.lower() in listing.ARRAY_SUFFIXES else file
        for name, file in zip(names, row, strict=True)
    }
    if job.state and row[0].suffix.lower() == ".npz":
        sources |= _first_values(row[0], job)
    return Item(_label(row[0]), sources)


def _first_values(path: Path, job: CalibrateJob) -> dict[str, Source]:
    """The initial states that a stream's .npz holds."""
    keys = list(load_arrays(path))
    return {name: partial(_read_array, path, name, len(job.inputs)) for name in job.state if name in keys}


def _label(path: Path) -> str:
    """A sample's name in reports. It ends up in the manifest, so it is never an absolute path."""
    return "/".join(path.parts[1:][-2:]) if path.is_absolute() else path.as_posix()


def _read_array(path: Path, name: str, inputs: int) -> Array:
    return _for_input(load_arrays(path), path, name, inputs == 1 or path.suffix.lower() == ".npy")


def _for_input(found: Mapping[str, T], path: Path, name: str, any_key: bool) -> T:
    if name in found:
        return found[name]
    if any_key and len(found) == 1:
        return next(iter(found.values()))
    has = f"has the keys {some(list(found))}" if any(found) else "holds one array"
    raise UserError(f'{path} {has}, and none named "{name}". Save a .npz with a key for each input.')


def _stacked_items(path: Path, names: list[str], files: ExitStack) -> list[Item]:
    found = open_stacks(path, files)
    stacks = {name: _for_input(found, path, name, len(names) == 1) for name in names}
    counts = {stack.shape[0] for stack in stacks.values()}
    if len(counts) > 1:
        raise UserError(f"{path}: axis 0 is the sample, but the arrays' lengths differ: {sorted(counts)}.")
    if max(counts) > listing.MAX_SAMPLES:
        raise listing.too_many(path)
    return [
        Item(f"{_label(path)}[{index}]", {name: partial(stack.__getitem__, index) for name, stack in stacks.items()})
        for index in range(max(counts))
    ]
