"""Setting the emulator up on first use, and the command that starts Python on it."""

import hashlib
import platform
import sys
from collections.abc import Callable
from pathlib import Path

from paritygate.pipeline._support.errors import ToolError, Unavailable
from paritygate.pipeline._support.installing import cache_folder, install_once, is_intact, run_installer, uv
from paritygate.pipeline._support.process.spawn import run_program
from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline._support.progress import say
from paritygate.pipeline.places.emulator.arithmetic import with_quick_arithmetic
from paritygate.schemas.bundle import Runtime

_HERE = Path(__file__).parent
_PYTHON, _NUMPY = "3.11", "numpy==2.4.6"


def emulated_python(runtime: Runtime, core: str, workspace: Workspace) -> list[str]:
    """The command for an Arm Python that has numpy and that runtime. It raises Unavailable if there can be none."""
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        raise Unavailable("the emulator runs only on x86-64 Linux")
    pins = b"".join(file.read_bytes() for file in sorted(_HERE.glob("*.txt"))) + _NUMPY.encode()
    system = cache_folder() / f"emulator-{hashlib.sha256(pins).hexdigest()[:12]}"
    wheels, guest = system.with_name(f"{system.name}-{runtime.package}-{runtime.version}"), system / "linux-aarch64"
    variables = {"PYTHONHOME": guest, "PYTHONPATH": wheels, "LD_LIBRARY_PATH": guest / "lib"}
    command = [
        str(system / "linux-64/bin/qemu-execve-aarch64"),
        *("-L", str(guest / "aarch64-conda-linux-gnu/sysroot"), "-cpu", core),
        *(word for name, value in variables.items() for word in ("-E", f"{name}={value}")),
        *(str(guest / f"bin/python{_PYTHON}"), "-s"),
    ]
    _require(system, "an Arm emulator", lambda: _install_system(system))
    _require(wheels, f"{runtime.package} for Arm", lambda: _install_wheels(wheels, runtime, command, workspace))
    return with_quick_arithmetic(command, system, workspace)


def _require(folder: Path, what: str, install: Callable[[], None]) -> None:
    if is_intact(folder):
        return

    def announced() -> None:
        say(f"  Setting up {what} in {folder} (once; under 100 MB of downloads)")
        install()

    try:
        install_once(folder, announced, is_intact)
    except OSError as error:
        raise Unavailable(f"{what} could not be set up in paritygate's cache ({error.strerror})") from None


def _install_system(folder: Path) -> None:
    folder.mkdir()
    if not run_installer(sys.executable, "-P", _HERE / "packages.py", folder):
        raise Unavailable("the emulator could not be downloaded from conda-forge")


def _install_wheels(folder: Path, runtime: Runtime, python: list[str], workspace: Workspace) -> None:
    place = ["--python", sys.executable, "--target", str(folder), "--compile-bytecode"]
    kind = ["--python-platform", "aarch64-manylinux_2_28", "--python-version", _PYTHON, "--only-binary", ":all:"]
    if not uv("pip", "install", *place, *kind, "--no-deps", _NUMPY, f"{runtime.package}=={runtime.version}"):
        raise Unavailable(f"{runtime.package} {runtime.version} for Arm could not be downloaded")
    try:  # this also compiles the standard modules that run.py needs
        run_program("qemu", [*python, "-c", f"import argparse, json, pathlib, numpy, {runtime.package}"], workspace)
    except ToolError as error:
        raise Unavailable(f"the emulator does not start on this computer ({error.reason})") from None
