"""A stage's scratch folder, log file and limits."""

import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from paritygate.pipeline import layout
from paritygate.pipeline.errors import ToolError, UserError
from paritygate.pipeline.files import fresh_folder, read_json
from paritygate.schemas.params import Tools

THREADS_VARIABLE = "PARITYGATE_THREADS"
MAX_THREADS = 8  # one sample at a time does not keep more busy


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def stated_threads() -> int | None:
    if not (stated := os.environ.get(THREADS_VARIABLE, "").strip()):
        return None
    if not stated.isdecimal() or not 0 < int(stated) <= 1024:
        raise UserError(
            f"{THREADS_VARIABLE} is {stated!r}. Set it to a number such as 4, or unset it to use the cores."
        )
    return int(stated)


@dataclass(frozen=True)
class Workspace:
    scratch: Path
    log: Path
    tools: Tools
    fixed_threads: int | None = None

    @property
    def threads(self) -> int:
        return self.fixed_threads or stated_threads() or min(cores(), MAX_THREADS)

    def inside(self, name: str) -> "Workspace":
        return replace(self, scratch=fresh_folder(self.scratch / name))


@contextmanager
def stage_workspace(name: str) -> Iterator[Workspace]:
    tools = read_json(layout.TOOLS, Tools) if layout.TOOLS.exists() else Tools()
    log = layout.LOGS / f"{name}.log"
    log.parent.mkdir(parents=True, exist_ok=True)
    scratch = (layout.SCRATCH / name).absolute()
    with _held(scratch) as free:
        if not free:
            raise ToolError(f"{name} is running in another process. Wait for that one, then run again.")
        log.write_bytes(b"")
        try:
            yield Workspace(fresh_folder(scratch), log, tools)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


def clear_abandoned_scratch() -> None:
    for folder in filter(Path.is_dir, layout.SCRATCH.glob("*")):
        with _held(folder) as free:
            if free:
                shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def _held(scratch: Path) -> Iterator[bool]:
    """The system lets go of the lock when its process ends, however that happens."""
    from filelock import FileLock, Timeout

    layout.LOCKS.mkdir(parents=True, exist_ok=True)
    with ExitStack() as held:
        try:
            held.enter_context(FileLock(layout.LOCKS / scratch.name, blocking=False))
        except Timeout:
            yield False
        else:
            yield True


@contextmanager
def outside_workspace(name: str) -> Iterator[Workspace]:
    """For commands that run with no project."""
    from platformdirs import user_log_path

    log = user_log_path("paritygate", ensure_exists=True) / f"{name}.log"
    log.write_bytes(b"")
    with TemporaryDirectory(prefix="paritygate-") as scratch:
        yield Workspace(Path(scratch), log, Tools())
