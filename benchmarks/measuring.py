"""The time and the peak memory of a command with all its child processes."""

import contextlib
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

from benchmarks.projects import ENVIRONMENT


@dataclass(frozen=True)
class Measured:
    seconds: float
    gigabytes: float  # the largest sum of resident memory over the process tree, sampled ten times a second
    printed: str


def measured(folder: Path, *command: str | Path, check: bool = True) -> Measured:
    with tempfile.TemporaryFile("w+") as log:
        start, peak = time.monotonic(), 0
        process = psutil.Popen(command, cwd=folder, env=ENVIRONMENT, stdout=log, stderr=log)
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                peak = max(peak, sum(one.memory_info().rss for one in [process, *process.children(recursive=True)]))
            with contextlib.suppress(subprocess.TimeoutExpired, psutil.TimeoutExpired):
                process.wait(0.1)
        seconds = time.monotonic() - start
        log.seek(0)
        printed = log.read()
    if check and process.returncode:
        raise SystemExit(f"{command} failed in {folder}:\n{printed[-3000:]}")
    return Measured(seconds, peak / 1e9, printed)
