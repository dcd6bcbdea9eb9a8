"""Where a step's child processes may write, where their output goes, and how many threads they get."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from paritygate.pipeline._support.errors import UserError
from paritygate.pipeline._support.files import fresh_folder
from paritygate.schemas.params import Tools

THREADS_VARIABLE = "PARITYGATE_THREADS"
MAX_THREADS = 8  # one sample at a time does not keep more busy


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def stated_threads() -> int | None:
    """The thread count from the environment, if one is set. It raises UserError if that is no number."""
    if not (stated := os.environ.get(THREADS_VARIABLE, "").strip()):
        return None
    if not stated.isdecimal() or not 0 < int(stated) <= 1024:
        raise UserError(
            f"{THREADS_VARIABLE} is {stated!r}. Set it to a number such as 4, or unset it to use the cores."
        )
    return int(stated)


@dataclass(frozen=True)
class Workspace:
    """A scratch folder that is deleted afterwards, the log that children print to, and the `tools` settings."""

    scratch: Path
    log: Path
    tools: Tools
    fixed_threads: int | None = None

    @property
    def threads(self) -> int:
        return self.fixed_threads or stated_threads() or min(cores(), MAX_THREADS)

    def inside(self, name: str) -> "Workspace":
        """The same, with a new and empty scratch folder within this one. With no name, this very one."""
        return replace(self, scratch=fresh_folder(self.scratch / name)) if name else self


@contextmanager
def outside_workspace(name: str) -> Iterator[Workspace]:
    """A temporary workspace whose log is kept in the user's log folder."""
    from platformdirs import user_log_path

    log = user_log_path("paritygate", ensure_exists=True) / f"{name}.log"
    log.write_bytes(b"")
    with TemporaryDirectory(prefix="paritygate-") as scratch:
        yield Workspace(Path(scratch), log, Tools())
