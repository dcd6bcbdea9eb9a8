"""The user's code as params.yaml names it, and the versions of what is installed."""

import hashlib
import os
from collections.abc import Sequence
from functools import cache
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

from paritygate.pipeline.errors import ToolError, UserError
from paritygate.pipeline.files import walk
from paritygate.pipeline.layout import ARTIFACTS

OWN_CODE = "paritygate-code"  # among the tools: the version number stays the same from one commit to the next
_CODE_SUFFIXES = {".py", ".so", ".yaml", ".yml", ".json", ".toml", ".cfg", ".ini", ".txt"}
_PROJECT_FILES = {"params.yaml", "dvc.yaml"}


def split_function(function: str) -> tuple[str, str]:
    location, _, name = function.rpartition(":")
    return location, name


def import_roots(function: str, code: Sequence[str]) -> list[Path]:
    """Where the function's imports are looked for, both here and when it is loaded."""
    location = split_function(function)[0]
    return [*([Path(location).parent] if location.endswith(".py") else []), *map(Path, code), Path()]


def require_module(key: str, function: str, folders: Sequence[str]) -> None:
    """`folders` are searched beside this environment. A function in a .py file is not looked at here."""
    top = split_function(function)[0].partition(".")[0]
    local = any(Path(folder, name).exists() for folder in (*folders, ".") for name in (top, f"{top}.py"))
    if not local and (not top.isidentifier() or find_spec(top) is None):
        raise UserError(f"{key}: there is no module `{top}`. Install it, or add the folder that holds it to `code`.")


def versions(*distributions: str) -> dict[str, str]:
    for name in distributions:
        if installed_version(name) is None:
            raise ToolError(f"{name} is not installed. Run `pip install {name}` in this environment.")
    return {name: str(installed_version(name)) for name in distributions}


@cache
def installed_version(distribution: str) -> str | None:
    if distribution == OWN_CODE:
        return _own_digest()
    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return None


def _own_digest() -> str:
    root, digest = Path(__file__).parents[2], hashlib.sha256()
    for folder in "cli", "pipeline", "schemas", "stages":
        for file in walk(root / folder, lambda inner: inner.name != "__pycache__"):
            digest.update(file.relative_to(root).as_posix().encode() + hashlib.sha256(file.read_bytes()).digest())
    return digest.hexdigest()[:12]


def module_versions(module: str) -> dict[str, str]:
    """Of whichever distributions provide it: `cv2` comes under four names."""
    return versions(*([module] if installed_version(module) else metadata.packages_distributions().get(module, [])))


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
