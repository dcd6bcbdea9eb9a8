"""Hashing, listing, reading and writing files."""

import hashlib
import os
import re
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from paritygate.pipeline._support.errors import UserError

SchemaT = TypeVar("SchemaT", bound=BaseModel)
_HASHING_THREADS = 4
_digests: dict[tuple[int, ...], str] = {}


def identity(path: Path) -> tuple[int, ...]:
    """A value that changes whenever the file does. It holds ctime, since a program can set mtime back."""
    stat = path.stat()
    return stat.st_dev, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


def sha256(path: Path) -> str:
    """The file's hash. It is read again only if it has changed."""
    key = identity(path)
    if key not in _digests:
        with path.open("rb") as file:
            _digests[key] = hashlib.file_digest(file, "sha256").hexdigest()
    return _digests[key]


def digests(files: Sequence[Path], digest: Callable[[Path], str] = sha256) -> dict[Path, str]:
    """Each file's SHA-256, computed on several threads."""
    with ThreadPoolExecutor(_HASHING_THREADS) as pool:
        return dict(zip(files, pool.map(digest, files), strict=True))


def files_under(*paths: Path) -> list[Path]:
    """The paths that are files, and all files within those that are folders."""
    found: list[Path] = []
    for path in paths:
        found += sorted(file for file in path.rglob("*") if not file.is_dir()) if path.is_dir() else [path]
    return found


def walk(folder: Path, enters: Callable[[Path], bool]) -> Iterator[Path]:
    """The files in a folder and in the subfolders that `enters` accepts, in a fixed order. Links are followed once."""
    visited = set()
    for parent, children, names in os.walk(folder, followlinks=True):
        if (real := os.path.realpath(parent)) in visited:
            children.clear()
            continue
        visited.add(real)
        children[:] = sorted(name for name in children if enters(Path(parent, name)))
        yield from (Path(parent, name) for name in sorted(names))


def require_utf8_name(path: Path) -> None:
    """Raises UserError for a name that is not UTF-8, since names end up in JSON and YAML files."""
    if re.search("[\ud800-\udfff]", str(path)):
        shown = os.fsencode(path).decode(errors="backslashreplace")
        fix = "Rename it" if sys.getfilesystemencoding() == "utf-8" else "Rename it, or set PYTHONUTF8=1"
        raise UserError(f"The name of {shown} is not UTF-8 text. {fix}.")


def write_text(path: Path, text: str) -> None:
    """Writes the file whole or not at all, and never through a link into DVC's cache."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        partial.write_text(text, encoding="utf-8", newline="")
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_json(path: Path, value: BaseModel) -> None:
    write_text(path, value.model_dump_json(indent=1) + "\n")


def read_json(path: Path, schema: type[SchemaT], fix: str = "Build it again.") -> SchemaT:
    """The file as a `schema`. If it is missing or damaged, a UserError says so, followed by `fix`."""
    try:
        return schema.model_validate_json(path.read_bytes())
    except FileNotFoundError:
        raise UserError(f"{path} does not exist. {fix}") from None
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"]))
        raise UserError(f"{path} is damaged or from a later paritygate ({key}: {first['msg']}). {fix}") from None


def fresh_folder(path: Path) -> Path:
    """Makes an empty folder, deleting whatever was there."""
    shutil.rmtree(path, ignore_errors=True)
    path.mkdir(parents=True)
    return path


def link(source: Path, name: Path) -> Path:
    """Makes `name` a link to `source`, since converters want a bare name in their own folder."""
    name.unlink(missing_ok=True)
    name.symlink_to(source.absolute())
    return name


def read_text(path: Path) -> str:
    """The text of a user's UTF-8 file, without any byte order mark."""
    with suppress(UnicodeDecodeError):
        if "\0" not in (text := path.read_text(encoding="utf-8-sig")):  # UTF-16 text can decode, with NULs
            return text
    raise UserError(f"{path} is not UTF-8 text. Save it again with UTF-8 as the encoding.")
