"""Asking DVC about the project's stages."""

import os
import re
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

from paritygate.pipeline._support.errors import UserError

_OUR_COMMAND = re.compile(r"(exec )?paritygate-stage ")


@contextmanager
def dvc_repo() -> Iterator[Any]:
    """DVC's view of the project in the working folder, with its errors as UserError."""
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


def _has_other_stages() -> bool:
    """Whether the project may have stages of the user's own. It is found without DVC, which is slow to start."""
    if not Path(".dvc").is_dir():
        return False
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", "*dvc.yaml"]
    listed = subprocess.run(command, capture_output=True, check=False)
    if listed.returncode or listed.stdout != b"dvc.yaml\0":
        return True
    pipeline = Path("dvc.yaml").read_bytes()
    return pipeline.count(b"cmd:") != pipeline.count(b"cmd: exec paritygate-stage ")


def outputs_due(always_changed: bool) -> list[Path]:
    """The outputs of the user's own stages that `dvc repro` would run now, with or without those that always run."""
    if not _has_other_stages():
        return []
    from dvc.lock import LockError

    with dvc_repo() as repo, ExitStack() as lock:
        graph = repo.index.graph

        @cache
        def is_due(stage: Any) -> bool:
            if stage.frozen or not stage.cmd:
                return False
            if stage.always_changed:
                return always_changed
            try:
                changed = stage.changed(allow_missing=True)
            except LockError:  # it is running beside us
                return True
            return bool(changed) or any(map(is_due, graph.successors(stage)))

        own = [stage for stage in needed_stages(repo) if not _OUR_COMMAND.match(str(stage.cmd))]
        wait_for_lock(repo)
        lock.callback(repo.lock.unlock)
        return [Path(out.fs_path) for stage in own if is_due(stage) for out in stage.outs]


def wait_for_lock(repo: Any) -> None:
    from dvc.lock import LockError

    while not repo.lock.is_locked:
        with suppress(LockError):  # each try waits for a few seconds
            repo.lock.lock()


def needed_stages(repo: Any, goals: Iterable[Any] | None = None) -> dict[Any, list[Any]]:
    """Each stage that the goals need, with the stages that it comes after. By default the goals are dvc.yaml's."""
    needs: dict[Any, list[Any]] = {}
    pending = list(root_stages(repo) if goals is None else goals)[::-1]
    while pending:
        if (stage := pending.pop()) not in needs:
            needs[stage] = [] if stage.frozen else list(repo.index.graph.successors(stage))
            pending += needs[stage]
    return needs


def root_stages(repo: Any) -> list[Any]:
    return [stage for stage in repo.index.stages if stage.relpath == "dvc.yaml"]
