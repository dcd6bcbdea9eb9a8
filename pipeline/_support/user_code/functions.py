"""The user's functions as the settings name them: `module:function` or `path.py:function`."""

from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from paritygate.pipeline._support.errors import UserError

# The functions and classes that paritygate supplies, by the names that settings use, with their modules.
SUPPLIED = {
    **dict.fromkeys(["paritygate:generate", "paritygate:transcribe"], "paritygate.pipeline.runtime.generation"),
    **dict.fromkeys(
        ["paritygate:Decoder", "paritygate:WhisperEncoder", "paritygate:WhisperDecoder"],
        "paritygate.pipeline.model.generation.parts",
    ),
}


def split_function(function: str) -> tuple[str, str]:
    """The module or file, and the function's name within it."""
    location, _, name = function.rpartition(":")
    return location, name


def import_roots(function: str, code: Sequence[str]) -> list[Path]:
    """The folders in which the function's imports are looked for, in order."""
    location = split_function(function)[0]
    return [*([Path(location).parent] if location.endswith(".py") else []), *map(Path, code), Path()]


def require_module(key: str, function: str, folders: Sequence[str]) -> None:
    """Raises UserError unless the function's module is installed, or in one of `folders`. It imports nothing."""
    top = split_function(function)[0].partition(".")[0]
    local = any(Path(folder, name).exists() for folder in (*folders, ".") for name in (top, f"{top}.py"))
    if not local and (not top.isidentifier() or find_spec(top) is None):
        raise UserError(f"{key}: there is no module `{top}`. Install it, or add the folder that holds it to `code`.")
