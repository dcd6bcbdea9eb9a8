"""Installing a tool into the user's cache, once for a machine."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from platformdirs import user_cache_path

from paritygate.pipeline._support.process.lifetime import die_with_parent

CACHE_VARIABLE = "PARITYGATE_CACHE"
_FINISHED = "finished"
_STDERR = 2  # `sys.stderr` may be no real file, as in a notebook


def cache_folder() -> Path:
    return Path(os.environ.get(CACHE_VARIABLE) or user_cache_path("paritygate")).absolute()


def is_installed(folder: Path) -> bool:
    return (folder / _FINISHED).exists()


def is_intact(folder: Path) -> bool:
    """Whether it is installed, and still has each file at its size. A tool that cleans caches may have taken some."""
    try:
        sizes = json.loads((folder / _FINISHED).read_bytes())
        return all(os.lstat(f"{folder}/{name}").st_size == size for name, size in sizes.items())
    except (OSError, ValueError):
        return False


def install_once(folder: Path, install: Callable[[], None], ready: Callable[[Path], bool] = is_installed) -> None:
    """Calls `install` to fill the folder, unless it is `ready`. Another process may be doing the same."""
    from filelock import FileLock

    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not ready(folder):
            shutil.rmtree(folder, ignore_errors=True)  # what an interrupted run left
            install()
            files = (file for file in folder.rglob("*") if file.suffix != ".pyc" and not file.is_dir())
            sizes = {file.relative_to(folder).as_posix(): file.lstat().st_size for file in files}
            (folder / _FINISHED).write_text(json.dumps(sizes), encoding="utf-8")


def uv(*arguments: str | Path) -> bool:
    """Runs uv with the user's own settings for indexes and proxies, and returns whether it succeeded."""
    from uv import find_uv_bin

    return run_installer(find_uv_bin(), *([] if sys.stderr.isatty() else ["--quiet"]), *arguments)


def run_installer(*command: str | Path) -> bool:
    """Runs a program with its progress shown, and returns whether it succeeded."""
    return not subprocess.run(command, stdout=_STDERR, preexec_fn=die_with_parent(), check=False).returncode
