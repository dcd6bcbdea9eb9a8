"""Looking into a checkpoint, in a child process."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline._support.progress import working
from paritygate.pipeline._support.user_code.loading import user_child

if TYPE_CHECKING:
    from paritygate.pipeline.model.checkpoints.inspect_worker import Worker


@contextmanager
def inspector(checkpoint: Path, workspace: Workspace) -> Iterator["Worker"]:
    """The worker that describes that checkpoint."""
    with (
        working(f"Looking into {checkpoint}"),
        user_child("PyTorch", f"{__package__}.inspect_worker", workspace) as child,
    ):
        yield child.remote
