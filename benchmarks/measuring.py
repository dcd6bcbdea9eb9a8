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
    gigabytes: float  # the largest sum of resident memory over its processes, sampled five times a second
    printed: str


def measured(folder: Path, *command: str | Path, check: bool = True, env: dict | None = None) -> Measured:
    # Warm processes outlive the stage that started them. This makes them our children, so that they are counted.
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1)
    with tempfile.TemporaryFile("w+") as log:
        start, peak = time.monotonic(), 0
        process = psutil.Popen(command, cwd=folder, env=ENVIRONMENT | (env or {}), stdout=log, stderr=log)
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                peak = max(peak, sum(one.memory_info().rss for one in psutil.Process().children(recursive=True)))
            with contextlib.suppress(subprocess.TimeoutExpired, psutil.TimeoutExpired):
                process.wait(0.2)
        seconds = time.monotonic() - start
        psutil.wait_procs(psutil.Process().children(), 10)
        log.seek(0)
        printed = log.read()
    if check and process.returncode:
        raise SystemExit(f"{command} failed in {folder}:\n{printed[-3000:]}")
    return Measured(seconds, peak / 1e9, printed)
