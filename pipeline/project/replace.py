"""Putting a new release in the place of the earlier one, which no interruption may lose."""

import shutil
from pathlib import Path


def replace_release(new: Path, release: Path) -> None:
    """Renames the folder `new` to `release`. If that breaks off, the earlier release stays."""
    recover_release(release)
    try:
        if release.exists():
            release.rename(_set_aside(release))
        new.rename(release)
    finally:
        recover_release(release)


def recover_release(release: Path) -> None:
    """Ends a replacement that broke off: the earlier release comes back unless the new one is in place."""
    if (earlier := _set_aside(release)).exists():
        if release.exists():
            shutil.rmtree(earlier)
        else:
            earlier.replace(release)


def _set_aside(release: Path) -> Path:
    """Not in a scratch folder, which is cleared after a kill."""
    return release.with_name(f"{release.name}.earlier")
