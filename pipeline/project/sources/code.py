"""Listing the code and configuration under a model's `code` folders."""

import os
from collections.abc import Sequence
from pathlib import Path

from paritygate.pipeline._support.files import walk
from paritygate.pipeline.project.layout import ARTIFACTS

_CODE_SUFFIXES = {".py", ".so", ".yaml", ".yml", ".json", ".toml", ".cfg", ".ini", ".txt"}


_PROJECT_FILES = {"params.yaml", "dvc.yaml"}


def code_files(roots: Sequence[str]) -> list[Path]:
    """The code and configuration under the roots, whether or not the model reads them."""
    found = [Path(root) for root in roots if Path(root).is_file()]
    return found + [file for root in roots for file in walk(Path(root), _is_source) if _is_code(file)]


def _is_code(file: Path) -> bool:
    # At the top of a project, a .txt file is as likely the log of this very run.
    at_the_top = os.path.dirname(os.path.relpath(file)) == "" and (file.name in _PROJECT_FILES or file.suffix == ".txt")
    return file.suffix in _CODE_SUFFIXES and not at_the_top and file.is_file()


def _is_source(folder: Path) -> bool:
    return not (folder.name.startswith((".", "__pycache__")) or folder == ARTIFACTS or (folder / "pyvenv.cfg").exists())
