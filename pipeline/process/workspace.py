"""A stage's scratch folder, log file and limits."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from paritygate.pipeline import layout
from paritygate.pipeline.files import fresh_folder, read_json
from paritygate.schemas.params import Tools

THREADS_VARIABLE = "PARITYGATE_THREADS"
MAX_THREADS = 8  # one sample at a time does not keep more busy


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@dataclass(frozen=True)
class Workspace:
    scratch: Path
    log: Path
    tools: Tools

    @property
    def threads(self) -> int:
        return int(os.environ.get(THREADS_VARIABLE, min(cores(), MAX_THREADS)))

    def inside(self, name: str) -> "Workspace":
        return replace(self, scratch=fresh_folder(self.scratch / name))


@contextmanager
def stage_workspace(name: str) -> Iterator[Workspace]:
    """A stage always gets the same folder, so what a killed run left is cleared by the next one."""
    tools = read_json(layout.TOOLS, Tools) if layout.TOOLS.exists() else Tools()
    log = layout.LOGS / f"{name}.log"
    log.parent.mkdir(parents=True, exist_ok=True)
    log.write_bytes(b"")
    scratch = fresh_folder(layout.SCRATCH / name).absolute()
    try:
        yield Workspace(scratch, log, tools)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


@contextmanager
def outside_workspace(name: str) -> Iterator[Workspace]:
    """For commands that run with no project."""
    from platformdirs import user_log_path

    log = user_log_path("paritygate", ensure_exists=True) / f"{name}.log"
    log.write_bytes(b"")
    with TemporaryDirectory(prefix="paritygate-") as scratch:
        yield Workspace(Path(scratch), log, Tools())
