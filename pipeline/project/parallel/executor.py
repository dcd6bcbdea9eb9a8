"""Where a stage's command runs. The order of stages and all of DVC's bookkeeping stay on this machine."""

import os
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from paritygate.pipeline._support.process.lifetime import die_with_parent
from paritygate.pipeline._support.process.workspace import MAX_THREADS, THREADS_VARIABLE, cores


@dataclass(frozen=True)
class Task:
    """One stage's commands, and what another machine would need to run them."""

    name: str
    commands: list[str]
    folder: Path
    concurrency: int = 1  # how many stages are running, this one included
    # For a stage that can run elsewhere:
    model: str | None = None
    inputs: list[Path] = field(default_factory=list)
    outputs: list[Path] = field(default_factory=list)
    job: Path | None = None


@dataclass(frozen=True)
class Outcome:
    code: int
    printed: str


class Executor(Protocol):
    slots: int
    sends_files: bool  # whether its tasks must list their inputs and outputs

    def run(self, task: Task) -> Outcome:
        """Blocks until the task's outputs are in the project. It is called from `slots` threads at once."""

    def close(self) -> None: ...


def default_slots() -> int:
    """How many stages run at once. A stage can take 2 GB or more, so a large machine gets fewer than its cores."""
    return min(cores(), max(2, cores() // 4))


class LocalExecutor:
    """Runs each stage in a shell on this machine."""

    sends_files = False

    def __init__(self, slots: int) -> None:
        self.slots = slots
        search, own = os.environ.get("PATH", "").split(os.pathsep), str(Path(sys.executable).parent)
        if own not in search:  # the environment need not be activated
            os.environ["PATH"] = os.pathsep.join([*search, own])

    def run(self, task: Task) -> Outcome:
        threads = max(1, min(cores() // task.concurrency, MAX_THREADS))
        environment = {THREADS_VARIABLE: str(threads), **os.environ, "DVC_STAGE": task.name}
        printed = ""
        for command in task.commands:
            done = subprocess.run(
                [os.environ.get("SHELL") or "/bin/sh", "-c", command],
                cwd=task.folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                preexec_fn=die_with_parent(),
                check=False,
            )
            printed += done.stdout.decode(errors="replace")
            if done.returncode:
                return Outcome(done.returncode, printed)
        return Outcome(0, printed)

    def close(self) -> None:
        pass
