"""Building a release within its own folder, where nothing may be written outside it and nothing in it may be lost."""

import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from paritygate.pipeline._support.errors import UserError
from paritygate.pipeline._support.files import fresh_folder, walk
from paritygate.pipeline.release.contents import MANIFEST, SUMS, read_manifest

_WORK = ".paritygate-work"
_LEAVING, _LEFT = "leaving", "left"  # the earlier release, while and after it is moved aside


@contextmanager
def working_within(out: Path) -> Iterator[Path]:
    """Yields an empty folder inside `out`, and removes it afterwards, with `out` too if it is new and still empty."""
    if os.path.lexists(out) and not out.is_dir():
        raise UserError(f"{out} is not a folder. Give a new or empty folder as `out`.")
    work, made = out.absolute() / _WORK, [folder for folder in (out, *out.parents) if not folder.exists()]
    work.mkdir(parents=True, exist_ok=True)
    with ExitStack() as held:
        try:
            held.enter_context(FileLock(work / "lock", blocking=False))
        except Timeout:
            raise UserError(f"Another conversion is writing to {out}. Wait for it, or give another `out`.") from None
        try:
            _recover(out)
            _require_only_a_release(out)
            yield fresh_folder(work / "steps")
        finally:
            _recover(out)
            shutil.rmtree(work)
            for folder in made:
                with suppress(OSError):
                    folder.rmdir()


def install(release: Path, out: Path) -> None:
    """Moves a finished release into `out`, in the place of any earlier one. The manifest comes last."""
    leaving = fresh_folder(out / _WORK / _LEAVING)
    for entry in reversed(_entries(out)):
        entry.rename(leaving / entry.name)
    leaving.rename(leaving.with_name(_LEFT))
    for entry in _entries(release):
        entry.rename(out / entry.name)


def _entries(folder: Path) -> list[Path]:
    return sorted(
        (entry for entry in folder.iterdir() if entry.name != _WORK), key=lambda entry: entry.name == MANIFEST
    )


def _recover(out: Path) -> None:
    """Puts the earlier release back if `install` broke off."""
    leaving, left = out / _WORK / _LEAVING, out / _WORK / _LEFT
    if left.exists() and (out / MANIFEST).exists():
        shutil.rmtree(left)
    elif left.exists():
        for entry in _entries(out):
            shutil.rmtree(entry) if entry.is_dir() else entry.unlink()
        left.rename(leaving)
    for entry in _entries(leaving) if leaving.exists() else ():
        entry.rename(out / entry.name)


def _require_only_a_release(out: Path) -> None:
    own = (
        {*read_manifest(out).files, MANIFEST, SUMS} if (out / SUMS).is_file() and (out / MANIFEST).is_file() else set()
    )
    files = (file for entry in _entries(out) for file in (walk(entry, lambda _: True) if entry.is_dir() else [entry]))
    if other := next((file for file in files if file.relative_to(out).as_posix() not in own), None):
        raise UserError(
            f"{other} is no part of a release, and `out` is replaced whole. Move it away, or give another `out`."
        )
