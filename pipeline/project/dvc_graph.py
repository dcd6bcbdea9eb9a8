"""What DVC knows about the project."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from paritygate.pipeline.errors import UserError


@contextmanager
def dvc_repo() -> Iterator[Any]:
    os.environ["DVC_NO_ANALYTICS"] = "1"
    from dvc.exceptions import DvcException
    from dvc.repo import Repo

    try:
        with Repo() as repo:
            yield repo
    except DvcException as error:
        raise UserError(f"DVC: {error}") from None


def stage_outputs() -> list[Path]:
    """The paths that some stage's command makes."""
    with dvc_repo() as repo:
        return [Path(out.fs_path) for stage in repo.index.stages if stage.cmd for out in stage.outs]
