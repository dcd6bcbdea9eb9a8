"""The time and the peak memory of a command with all its child processes."""

import contextlib
import ctypes
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

from benchmarks.projects import ENVIRONMENT

_PR_SET_CHILD_SUBREAPER = 36


@dataclass(frozen=True)
class Measured:
    seconds: float
    gigabytes: float  # the most that its processes hold together, with shared pages counted once; sampled each second
    printed: str


def measured(
    folder: Path, *command: str | Path, check: bool = True, env: dict | None = None, memory: bool = True
) -> Measured:
    # Warm processes outlive the stage that started them. This makes them our children, so that they are counted.
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1)
    with tempfile.TemporaryFile("w+") as log:
        start, peak = time.monotonic(), 0
        process = subprocess.Popen(command, cwd=folder, env=ENVIRONMENT | (env or {}), stdout=log, stderr=log)
        while process.poll() is None:
            peak = max(peak, sum(map(_memory, psutil.Process().children(recursive=True)))) if memory else 0
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(1)
        seconds = time.monotonic() - start
        psutil.wait_procs(psutil.Process().children(), 10)
        log.seek(0)
        printed = log.read()
    if check and process.returncode:
        raise SystemExit(f"{command} failed in {folder}:\n{printed[-3000:]}")
    return Measured(seconds, peak / 1e9, printed)


def _memory(process: psutil.Process) -> int:
    try:
        return process.memory_full_info().pss
    except psutil.Error:  # it has ended
        return 0
