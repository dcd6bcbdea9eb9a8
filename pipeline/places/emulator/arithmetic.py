"""Compiling arithmetic.cpp, the plugin with which the emulator gives the same results many times as fast."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from paritygate.pipeline._support.errors import ToolError
from paritygate.pipeline._support.installing import install_once, is_intact
from paritygate.pipeline._support.process.spawn import run_program
from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline.cpp.compiler import host_compiler

PLUGIN = "-plugin"  # qemu's option
SPEED = 16  # times that of qemu alone, on a network in fp16
_SOURCE = Path(__file__).with_suffix(".cpp")
# These come after the user's own flags, since the exact sums must not be rearranged.
_FLAGS = ("-std=c++17", "-O2", "-fno-fast-math", "-ffp-contract=off", "-ftls-model=initial-exec", "-shared", "-fPIC")


def with_quick_arithmetic(python: Sequence[str], system: Path, workspace: Workspace) -> list[str]:
    """qemu's command `python` with the plugin, or as it is if no compiler makes one. `system` is qemu's folder."""
    digest = hashlib.sha256(_SOURCE.read_bytes() + repr(_FLAGS).encode()).hexdigest()[:12]
    folder, compiler = system.with_name(f"{system.name}-arithmetic-{digest}"), host_compiler()
    file = folder / "arithmetic.so"
    quick = [python[0], PLUGIN, "file=" + str(file).replace(",", ",,"), *python[1:]]

    def install() -> None:
        folder.mkdir()
        run_program("the compiler", [*(compiler or ()), *_FLAGS, str(_SOURCE), "-o", str(file)], workspace)
        run_program("qemu", [*quick, "--version"], workspace)

    if compiler and not is_intact(folder):
        with suppress(ToolError, OSError):
            install_once(folder, install, is_intact)
    return quick if is_intact(folder) else list(python)
