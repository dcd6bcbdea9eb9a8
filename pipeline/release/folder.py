"""Replacing the release in a folder, so that nothing in that folder is lost and no sample is ever stored there."""

import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from paritygate.pipeline._support.errors import UserError
from paritygate.pipeline._support.files import fresh_folder, walk, write_text
from paritygate.pipeline.release.contents import MANIFEST, SUMS, read_manifest

_WORK = ".paritygate-work"  # inside `out`, and only while a release is moved in
_ARRIVING, _NAMES = "arriving", "names.json"  # the new release, and its entries
_LEAVING, _LEFT = "leaving", "left"  # the earlier release, while and after it is moved aside
Files = dict[str, tuple[int, int]]  # by path, the size and the time of the last change


@dataclass(frozen=True)
class Destination:
    """The folder `out` with the files that it had at the start, and a temporary folder to build in."""

    out: Path
    earlier: Files
    work: Path

    def install(self, release: Path) -> None:
        """Puts a finished release in the place of any earlier one. It raises UserError if `out` has changed."""
        out, inside = self.out, self.out / _WORK
        with _writing_to(out):
            arriving = Path(shutil.move(release, fresh_folder(inside) / _ARRIVING))
            write_text(inside / _NAMES, json.dumps(os.listdir(arriving)))
            leaving = fresh_folder(inside / _LEAVING)
            for entry in reversed(_entries(out)):
                entry.rename(leaving / entry.name)
            # Only now, so that nothing can be saved between the check and the move.
            if saved := next((name for name, one in _files(leaving).items() if self.earlier.get(name) != one), None):
                raise UserError(
                    f"{out / saved} was saved while the model was converted, and `out` is replaced whole, so nothing "
                    "is released. Move it away, or give another `out`."
                )
            leaving.rename(inside / _LEFT)
            for entry in _entries(arriving):
                entry.rename(out / entry.name)


@contextmanager
def destination(out: Path) -> Iterator[Destination]:
    """Holds `out` for one conversion. Afterwards the work is removed, and `out` too if it is new and still empty."""
    with ExitStack() as held:
        with _writing_to(out):
            if os.path.lexists(out) and not out.is_dir():
                raise UserError(f"{out} is not a folder. Give a new or empty folder as `out`.")
            made = [folder for folder in (out, *out.parents) if not folder.exists()]
            held.callback(_remove_if_empty, made)
            out.mkdir(parents=True, exist_ok=True)
            held.enter_context(_locked(out))
            (out / _WORK).mkdir(exist_ok=True)  # so that a read-only disk shows before the conversion, and not after
            _recover(out)
            _require_only_a_release(out, earlier := _files(out))
        held.callback(_recover, out)
        yield Destination(out, earlier, held.enter_context(_temporary_folder(out)))


@contextmanager
def _writing_to(out: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UserError(
            f"The release cannot be written to {out}: {error.strerror or error}. Check the free space and the "
            "permissions there, or give another `out`."
        ) from None


@contextmanager
def _locked(out: Path) -> Iterator[None]:
    """The lock is on the folder itself, since a lock file would stay in the release of a killed conversion."""
    import fcntl

    handle = os.open(out, os.O_RDONLY)
    try:
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UserError(f"Another conversion is writing to {out}. Wait for it, or give another `out`.") from None
        except OSError:  # NFS locks no folder
            pass
        yield
    finally:
        os.close(handle)


@contextmanager
def _temporary_folder(out: Path) -> Iterator[Path]:
    """Only this user can read it. One that a killed conversion into the same `out` has left is removed first."""
    prefix = f"paritygate-{hashlib.sha256(os.fsencode(out.resolve())).hexdigest()[:12]}-"
    for stale in Path(tempfile.gettempdir()).glob(f"{prefix}*"):
        shutil.rmtree(stale, ignore_errors=True)
    with tempfile.TemporaryDirectory(prefix=prefix, ignore_cleanup_errors=True) as work:
        yield Path(work)


def _remove_if_empty(folders: list[Path]) -> None:
    for folder in folders:
        with suppress(OSError):
            folder.rmdir()


def _entries(folder: Path) -> list[Path]:
    """The manifest comes last, so that a folder which has one is whole."""
    return sorted(
        (entry for entry in folder.iterdir() if entry.name != _WORK), key=lambda entry: entry.name == MANIFEST
    )


def _files(folder: Path) -> Files:
    files = (
        file for entry in _entries(folder) for file in (walk(entry, lambda _: True) if entry.is_dir() else [entry])
    )
    return {file.relative_to(folder).as_posix(): (file.lstat().st_size, file.lstat().st_mtime_ns) for file in files}


def _recover(out: Path) -> None:
    """Puts the earlier release back if `install` broke off, and removes its folder."""
    inside = out / _WORK
    arriving, leaving, left = (inside / name for name in (_ARRIVING, _LEAVING, _LEFT))
    if left.exists() and (arriving / MANIFEST).exists():
        for name in json.loads((inside / _NAMES).read_bytes()):
            if (out / name).exists() and not (arriving / name).exists():
                (out / name).rename(arriving / name)
        left.rename(leaving)
    for entry in _entries(leaving) if leaving.exists() else ():
        entry.rename(out / entry.name)
    shutil.rmtree(inside, ignore_errors=True)


def _require_only_a_release(out: Path, files: Files) -> None:
    own = {*read_manifest(out).files, MANIFEST, SUMS} if {SUMS, MANIFEST} <= files.keys() else set()
    if other := next((name for name in files if name not in own), None):
        raise UserError(
            f"{out / other} is no part of a release, and `out` is replaced whole. Move it away, or give another `out`."
        )
