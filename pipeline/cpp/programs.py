"""Running compilers and compiled programs, and the files through which `predict` takes and gives tensors."""

import io
import os
import re
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from paritygate.pipeline._support.arrays import Array
from paritygate.pipeline._support.process.lifetime import die_with_parent
from paritygate.pipeline._support.process.spawn import stop, timeout_error
from paritygate.pipeline._support.process.workspace import Workspace

_FAILURE = re.compile(r"error: |undefined reference|^WRONG")


def run(command: Sequence[str | Path], workspace: Workspace) -> subprocess.CompletedProcess[str]:
    """Runs it to its end, with the user's own environment, and logs what it says on standard error or in failing."""
    pipe, environment = subprocess.PIPE, os.environ | {"TMPDIR": str(workspace.scratch.absolute())}
    with subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=pipe,
        stderr=pipe,
        env=environment,
        encoding="utf-8",
        errors="replace",
        start_new_session=True,
        preexec_fn=die_with_parent(),
    ) as process:
        try:
            out, err = process.communicate(timeout=workspace.tools.timeout)
        except subprocess.TimeoutExpired:
            raise timeout_error(Path(command[0]).name, workspace) from None
        finally:
            if process.poll() is None:
                stop(process)
    with workspace.log.open("a", encoding="utf-8") as log:
        log.write(err + out * bool(process.returncode))
    return subprocess.CompletedProcess(command, process.returncode, out, err)


def failure(done: subprocess.CompletedProcess[str]) -> str:
    """Why it failed, in one line: its first error, or else its last words."""
    lines = [" ".join(line.split()) for line in (done.stdout + done.stderr).splitlines() if line.strip()]
    errors = (line.partition("error: ")[2] or line for line in lines if _FAILURE.search(line))
    return next(errors, lines[-1] if lines else f"it stopped with code {done.returncode}").rstrip(".")[:200]


def write_tensors(path: Path, arrays: Iterable[Array]) -> None:
    """As .npy arrays, one after another, in types that the C++ reads."""
    with path.open("wb") as file:
        for array in arrays:
            kind = "<f4" if array.dtype.kind == "f" else "u1" if array.dtype == np.uint8 else "<i8"
            np.save(file, np.asarray(array, kind, order="C"))


def read_tensors(path: Path) -> Iterator[Array]:
    with io.BufferedReader(io.FileIO(path)) as file:
        while file.peek(1):
            yield np.load(file)
