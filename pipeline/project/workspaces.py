"""Each stage's scratch folder and log under artifacts/, which only one process may use at a time."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from paritygate.pipeline._support.errors import ToolError
from paritygate.pipeline._support.files import fresh_folder, read_json
from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline.project import layout
from paritygate.schemas.params import Tools


@contextmanager
def stage_workspace(name: str) -> Iterator[Workspace]:
    """The stage's empty scratch folder and log. It raises ToolError if another process runs the same stage."""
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
    """Deletes the scratch folders that killed stages have left."""
    for folder in filter(Path.is_dir, layout.SCRATCH.glob("*")):
        with _held(folder) as free:
            if free:
                shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def _held(scratch: Path) -> Iterator[bool]:
    """Takes the folder's lock and yields whether that worked. The system frees it when the process ends."""
    from filelock import FileLock, Timeout

    layout.LOCKS.mkdir(parents=True, exist_ok=True)
    with ExitStack() as held:
        try:
            held.enter_context(FileLock(layout.LOCKS / scratch.name, blocking=False))
        except Timeout:
            yield False
        else:
            yield True
