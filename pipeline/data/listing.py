"""Finding the files of a calibration set."""

import os
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from paritygate.pipeline._support.errors import UserError
from paritygate.pipeline._support.files import read_text, require_utf8_name, walk
from paritygate.schemas.jobs import CalibrateJob

MAX_SAMPLES = 100_000
ARRAY_SUFFIXES = {".npy", ".npz"}
# Formats that Pillow may not decode are here too: such a photo must be named, not passed over.
IMAGE_SUFFIXES = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff", ".ppm", ".pgm", ".pbm"),
    *(".pnm", ".tga", ".jp2", ".avif", ".heic", ".heif", ".jxl"),
}
AUDIO_SUFFIXES = {".wav", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".aif", ".aiff", ".au", ".caf", ".m4a", ".aac"}
_SAMPLE_SUFFIXES = ARRAY_SUFFIXES | IMAGE_SUFFIXES | AUDIO_SUFFIXES
IGNORED_PREFIXES = (".", "__MACOSX", "@eaDir")
_MAX_LIST_BYTES = 100_000_000
_WORD = re.compile(r'"([^"]*)"|([^\s"]+)')


def is_list_file(path: Path, has_tokenizer: bool = False) -> bool:
    """Whether its lines are paths. For a model with a tokenizer they are text, unless the first names a sample."""
    if not path.is_file() or path.suffix.lower() in _SAMPLE_SUFFIXES:
        return False
    first = next((line for _, line in numbered_lines(path) if not line.startswith("#")), "") if has_tokenizer else ""
    return not has_tokenizer or (
        Path(first.strip('"')).suffix.lower() in _SAMPLE_SUFFIXES and _names_a_file(path, first)
    )


def _names_a_file(path: Path, line: str) -> bool:
    return any(os.path.isfile(_locate(path, name.strip('"'))) for name in (line, line.split()[-1]))


def numbered_lines(path: Path) -> list[tuple[int, str]]:
    """The lines that are not blank, stripped."""
    if path.stat().st_size > _MAX_LIST_BYTES:
        raise too_many(path)
    return [(number, line.strip()) for number, line in enumerate(read_text(path).split("\n"), 1) if line.strip()]


def too_many(path: Path) -> UserError:
    return UserError(f"{path} holds more than the limit of {MAX_SAMPLES:,} samples. Point to a part of it.")


def visible_files(folder: Path) -> Iterator[Path]:
    """The files in a folder and its subfolders, without what archivers and file managers leave there."""
    for file in walk(folder, lambda one: not one.name.startswith(IGNORED_PREFIXES)):
        require_utf8_name(file)
        if not file.name.startswith("."):
            yield file


def set_files(path: Path) -> list[Path]:
    """The images, audio files and arrays in a folder and its subfolders, in a fixed order; or the file itself."""
    if not path.is_dir():
        return [path]
    found = []
    for file in visible_files(path):
        if file.suffix.lower() in _SAMPLE_SUFFIXES:
            found.append(file)
        if len(found) > MAX_SAMPLES:
            raise too_many(path)
    return sorted(found)


def read_list(path: Path, inputs: int) -> list[list[Path]]:
    """The files on each line of a list: a path from the list's folder for each input, or one .npz for all."""
    lines = [(number, line) for number, line in numbered_lines(path) if not line.startswith("#")]
    if len(lines) > MAX_SAMPLES:
        raise too_many(path)
    return [_read_line(path, number, line, inputs) for number, line in lines]


def listed_files(path: Path, inputs: int) -> list[Path]:
    return [file for row in read_list(path, inputs) for file in row]


def files_of_one_input(path: Path) -> list[Path]:
    """The sample files at `path`: those that a list names, those in a folder, or the file itself."""
    return listed_files(path, 1) if is_list_file(path) else set_files(path)


def files_in_list(path: Path, job: CalibrateJob) -> list[Path]:
    """The files that `path` lists, or none if it is no list of files."""
    is_list = is_list_file(path, bool(job.tokenizer))
    return listed_files(path, len(job.inputs) - len(job.state)) if is_list else []


def _read_line(path: Path, number: int, line: str, inputs: int) -> list[Path]:
    words = [quoted or bare for quoted, bare in _WORD.findall(line)]
    whole = _locate(path, line.strip('"'))
    if len(words) > 1 and not re.search(r"\.\w", line) and not os.path.exists(whole):
        raise UserError(
            f"{path}, line {number} names no file. If the lines are sentences, give the model a `tokenizer`, "
            "and inputs of type int64."
        )
    if inputs == 1 or whole.suffix.lower() == ".npz":
        unlabelled = re.sub(r"[\s,]+-?\d+$", "", line)  # a class number after the path, as in ImageNet's lists
        return [whole if os.path.exists(whole) else _locate(path, unlabelled.strip('"'))]
    if len(words) != inputs:
        raise UserError(
            f"{path}, line {number}: {len(words)} paths for {inputs} inputs. "
            "Give one for each input, in quotes if it has a space."
        )
    return [_locate(path, word) for word in words]


def _locate(list_path: Path, name: str) -> Path:
    written = list_path.parent / name.replace("\\", "/")
    forms = [written, *(Path(unicodedata.normalize(form, str(written))) for form in ("NFC", "NFD"))]
    return next((form for form in forms if os.path.exists(form)), written)
