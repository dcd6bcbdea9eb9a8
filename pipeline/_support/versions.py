"""The versions of installed packages, and a hash of paritygate's own code."""

import hashlib
from functools import cache
from importlib import metadata
from pathlib import Path

from paritygate.pipeline._support.errors import ToolError
from paritygate.pipeline._support.files import walk

OWN_CODE = "paritygate-code"  # among the tools: the version number stays the same from one commit to the next


def versions(*distributions: str) -> dict[str, str]:
    """Each package's version. It raises ToolError for one that is not installed."""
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
    for file in walk(root, lambda inner: inner.name != "__pycache__"):
        digest.update(file.relative_to(root).as_posix().encode() + hashlib.sha256(file.read_bytes()).digest())
    return digest.hexdigest()[:12]


def module_versions(module: str) -> dict[str, str]:
    """The versions of whichever packages provide a module; `cv2` comes under four names."""
    return versions(*([module] if installed_version(module) else metadata.packages_distributions().get(module, [])))
