"""Building a project with its real runtime, as a user does: with two CMake commands."""

import re
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from paritygate.pipeline._support.errors import Unavailable
from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline.cpp.compiler import GET_ONE, host_compiler
from paritygate.pipeline.cpp.programs import failure, run


@dataclass(frozen=True)
class Toolchain:
    """The CMake options that choose a compiler. One `for_device` makes programs that are timed, and so optimised."""

    options: tuple[str, ...]
    for_device: bool = False


@dataclass(frozen=True)
class Adapter:
    """A backend's part of the C++: its folder of templates, and what gives the CMake options that find its library."""

    templates: Path
    locate: Callable[[Toolchain, Workspace], list[str]]


def host_toolchain() -> Toolchain:
    if not (compiler := host_compiler()):
        raise Unavailable(f"There is no C++ compiler. {GET_ONE}")
    return Toolchain((f"-DCMAKE_CXX_COMPILER={';'.join(compiler)}",))


def cmake(arguments: Sequence[str | Path], what: str, workspace: Workspace) -> None:
    """Runs CMake. It raises Unavailable, saying that `what` cannot be built, if that fails."""
    if not shutil.which("cmake"):
        raise Unavailable(f"{what} needs CMake. Install it, as with `pip install cmake`, and run again.")
    if (done := run(["cmake", *arguments], workspace)).returncode:
        stated = re.search(r"CMake Error.*:\n((?:.+\n)+)", done.stderr)
        reason = " ".join(stated[1].split()).rstrip(".") if stated else failure(done)
        raise Unavailable(f"{what} cannot be built: {reason}.", workspace.log)


def build(source: Path, adapter: Adapter, toolchain: Toolchain, program: str, workspace: Workspace) -> list[Path]:
    """Builds `predict` or `selftest` in the scratch folder. Returns it, and the shared libraries of its runtime."""
    folder, options = workspace.scratch / "build", [*toolchain.options, *adapter.locate(toolchain, workspace)]
    options += [] if toolchain.for_device else ["-DCMAKE_CXX_FLAGS_RELEASE=-O1"]
    cmake(["-S", source, "-B", folder, *options], "The C++", workspace)
    cmake(["--build", folder, "--target", program, "--parallel", str(workspace.threads)], "The C++", workspace)
    found = re.findall(r"^\w+_LIBRARY:FILEPATH=(.*\.so)$", (folder / "CMakeCache.txt").read_text("utf-8"), re.MULTILINE)
    return [folder / program, *map(Path, found)]
