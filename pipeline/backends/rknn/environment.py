"""rknn-toolkit2 needs old numpy, onnx and protobuf, so it gets an environment of its own."""

import hashlib
import os
import platform
import subprocess
import sys
from functools import cache
from pathlib import Path

from paritygate.pipeline._support.errors import Unavailable
from paritygate.pipeline._support.installing import cache_folder, install_once, is_installed, uv
from paritygate.pipeline._support.progress import say
from paritygate.schemas.params import Tools

PYTHON_VARIABLE = "PARITYGATE_RKNN_PYTHON"
REQUIREMENTS = Path(__file__).with_name("requirements.txt")
_PYTHONS, _TOO_NEW = ">=3.11,<3.13", (3, 13)  # the toolkit has wheels up to 3.12


def _chosen_python(tools: Tools) -> str | None:
    chosen = os.environ.get(PYTHON_VARIABLE) or tools.rknn_python
    if not chosen:
        return None
    path = Path(chosen).expanduser().absolute()  # not resolved: a virtual environment's python is a link
    return str(path / "bin" / "python" if path.is_dir() else path)


def _pins_digest() -> str:
    return hashlib.sha256(REQUIREMENTS.read_bytes()).hexdigest()[:12]


def toolkit_versions(tools: Tools) -> dict[str, str]:
    if python := _chosen_python(tools):
        return {"rknn-toolkit2": _installed_version(python)}
    pins = dict(line.split()[0].split("==") for line in REQUIREMENTS.read_text(encoding="utf-8").splitlines())
    return {"rknn-toolkit2": pins["rknn-toolkit2"], "rknn-environment": _pins_digest()}


@cache
def _installed_version(python: str) -> str:
    program = "from importlib.metadata import version; print(version('rknn-toolkit2'))"
    try:
        return subprocess.run([python, "-Ic", program], capture_output=True, text=True, check=True).stdout.strip()
    except (OSError, subprocess.CalledProcessError):
        raise Unavailable(
            f"{python} is not a Python with rknn-toolkit2. Correct tools.rknn_python or {PYTHON_VARIABLE}, "
            "or remove it and let paritygate make the environment."
        ) from None


def _own_environment() -> Path:
    """The folder of the environment that paritygate makes."""
    return cache_folder() / f"rknn-{_pins_digest()}-py{sys.version_info[0]}.{sys.version_info[1]}-{platform.machine()}"


def ready_python(tools: Tools) -> str | None:
    """The toolkit's Python, if there is nothing left to install for it."""
    folder = _own_environment()
    own = folder / "bin" / "python"
    return _chosen_python(tools) or (str(own) if is_installed(folder) and own.exists() else None)


def rknn_python(tools: Tools) -> str:
    """The toolkit's Python. The first call on a machine installs its environment."""
    if python := ready_python(tools):
        return python
    if sys.platform != "linux":
        raise Unavailable("rknn-toolkit2 runs only on Linux. Build the RKNN targets there.")
    folder = _own_environment()
    executable = folder / "bin" / "python"
    say(f"  Setting up rknn-toolkit2 in {folder} (once; up to 3 GB of downloads)")

    def install() -> None:
        if not uv("venv", "--python", sys.executable if sys.version_info < _TOO_NEW else _PYTHONS, folder):
            raise Unavailable(
                "rknn-toolkit2 needs Python 3.11 or 3.12, and uv could neither find nor download one. Install one, "
                "or point tools.rknn_python at an existing environment."
            )
        # --no-deps: the toolkit declares torch <= 2.4, yet gives identical outputs beside the pinned one.
        if not uv("pip", "install", "--python", executable, "--no-deps", "--compile-bytecode", "-r", REQUIREMENTS):
            raise Unavailable(
                "RKNN's environment could not be made; uv's message is above. Run again, "
                "or point tools.rknn_python at an existing environment."
            )

    install_once(folder, install, lambda _: bool(ready_python(tools)))
    return str(executable)
