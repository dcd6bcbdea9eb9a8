"""Compiling a project's programs without any runtime, for the gate: the adapter's place is taken by a replay."""

import hashlib
import os
import posixpath
import re
import shutil
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from paritygate.pipeline._support.errors import ToolError
from paritygate.pipeline._support.files import write_text
from paritygate.pipeline._support.installing import cache_folder
from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline.cpp.programs import failure, run
from paritygate.pipeline.cpp.project import ADAPTER, FLAGS, Project

MOST_CACHED = 100  # object files, of a megabyte or so each
_OWN = ("model", "description", "expected")  # these hold the user's class names and constants, so they are not kept
_BOTH_PROGRAMS = """#define main predict_main
#include "tools/predict.cpp"
#undef main
#define main selftest_main
#include "tools/selftest.cpp"
#undef main
int main(int count, char** words) { return (words[1][0] == 'p' ? predict_main : selftest_main)(count - 1, words + 1); }
"""


def compile_with_replay(project: Project, compiler: Sequence[str], workspace: Workspace) -> Path:
    """One program, whose first argument is `predict` or `selftest`. It raises ToolError if that does not compile.

    Sources are compiled in groups, since the standard headers take most of the time. The groups that several targets
    may share are kept in the cache.
    """
    folder, sources = workspace.scratch, [name for name in project.files if name.endswith(".cpp") and name != ADAPTER]
    own = [name for name in sources if Path(name).stem in (*_OWN, "predict", "selftest")]
    tail = [name for name in sources if Path(name).stem == "tail"]
    library = [name for name in sources if name.startswith("src/") and name not in own + tail]
    units = {
        "own.cpp": _including([name for name in own if Path(name).stem in _OWN]),
        "programs.cpp": _BOTH_PROGRAMS,
        "library.cpp": _including(library),
        "tools.cpp": _including([*(name for name in sources if name not in own + tail + library), "replay.cpp"]),
    } | ({"steps.cpp": _including(tail)} if tail else {})
    files = {**project.files, "replay.cpp": project.replay, **units}
    for name, text in files.items():
        write_text(folder / name, text)
    # With one name for every model's namespaces, their shared code compiles to the same.
    renamed = {project.names.namespace: "gated", project.names.version: "build"}
    version = run([*compiler, "--version"], workspace).stdout

    def compiled(unit: str) -> Path:
        command = [*compiler, "-std=c++17", *FLAGS, "-O1" if unit in ("library.cpp", "steps.cpp") else "-O0"]
        text = re.sub("|".join(renamed), lambda found: renamed[found[0]], "\0".join(_reached(unit, files).values()))
        text = re.sub(r"^//.*", "", text, flags=re.MULTILINE)  # a comment names the target's runtime
        cached = cache_folder() / "cpp" / f"{hashlib.sha256(repr((version, command, text)).encode()).hexdigest()}.o"
        made = folder / f"{unit}.o"
        with suppress(OSError):
            os.utime(cached)
            return shutil.copyfile(cached, made)
        _require(
            [*command, *(f"-D{old}={new}" for old, new in renamed.items()), "-c", folder / unit, "-o", made], workspace
        )
        if unit not in ("own.cpp", "steps.cpp"):
            _keep(made, cached)
        return made

    with ThreadPoolExecutor(workspace.threads) as pool:
        objects = list(pool.map(compiled, units))
    _require([*compiler, *objects, "-o", folder / "programs"], workspace)
    return folder / "programs"


def _including(names: Sequence[str]) -> str:
    return "".join(f'#include "{name}"\n' for name in names)


def _reached(name: str, files: dict[str, str]) -> dict[str, str]:
    """That file, and all of the project's that it includes."""
    found = {name: files[name]}
    for included in re.findall(r'^#include "(.*)"', files[name], re.MULTILINE):
        found |= _reached(posixpath.normpath(posixpath.join(posixpath.dirname(name), included)), files)
    return found


def _require(command: Sequence[str | Path], workspace: Workspace) -> None:
    if (done := run(command, workspace)).returncode:
        raise ToolError(f"it does not compile ({failure(done)})", workspace.log)


def _keep(made: Path, cached: Path) -> None:
    """A cache that cannot be written only costs time."""
    with suppress(OSError):
        cached.parent.mkdir(parents=True, exist_ok=True)
        os.replace(shutil.copyfile(made, cached.with_suffix(f".{os.getpid()}")), cached)
        for file in sorted(cached.parent.iterdir(), key=os.path.getmtime)[:-MOST_CACHED]:
            file.unlink()
