"""The packages that only some models need."""

from importlib.util import find_spec

from paritygate.pipeline._support.errors import ToolError, some

_MODULES = {"huggingface": ("transformers", "tokenizers"), "audio": ("soundfile", "soxr")}


def require_extra(extra: str, what: str) -> None:
    """Raises ToolError unless that extra is installed. `what` is the file or folder that needs it."""
    if missing := [name for name in _MODULES[extra] if not find_spec(name)]:
        raise ToolError(
            f"{what} needs {some(missing)}. Run `pip install {' '.join(missing)}`, "
            f"or install paritygate with its `{extra}` extra."
        )
