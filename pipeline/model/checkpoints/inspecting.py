"""Looking into a checkpoint, in a child process."""

from pathlib import Path
from typing import Any

from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline._support.progress import working
from paritygate.pipeline._support.user_code.loading import user_child


def seen_in(checkpoint: Path, workspace: Workspace, method: str, *arguments: object) -> dict[str, Any]:
    """What that method of `inspect_worker` finds."""
    with (
        working(f"Looking into {checkpoint}"),
        user_child("PyTorch", f"{__package__}.inspect_worker", workspace) as child,
    ):
        return child.call(method, checkpoint, *arguments)
