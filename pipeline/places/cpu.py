"""This computer's processor."""

import platform
from dataclasses import replace
from pathlib import Path
from typing import Any

from paritygate.pipeline._support.process.spawn import run_program
from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline.places.base import Place, Runnable
from paritygate.pipeline.places.session import Session

MAX_COPIES = 4  # each holds the weights


def is_arm(machine: str) -> bool:
    """Whether a processor that calls itself so may compute in fp16."""
    return machine.lower().startswith(("arm", "aarch"))


def host_is_arm() -> bool:
    return is_arm(platform.machine())


class Cpu(Place):
    kind = "cpu"

    def describe(self) -> str:
        return "this computer's CPU"

    def open(self, model: Runnable, workspace: Workspace) -> Session[Any]:
        """A runtime that is held to fewer threads than there are is loaded several times for a long run."""
        session, open_one = super().open(model, workspace), super().open
        session.on_arm = host_is_arm()
        count = min(workspace.threads // model.threads, MAX_COPIES) if model.threads else 1
        session.copies = [lambda interface: open_one(replace(model, interface=interface), workspace)] * (count - 1)
        return session

    def run_bundle(self, model: Runnable, workspace: Workspace) -> Path:
        threads = model.threads or workspace.threads
        command = [model.python(workspace.tools), "run.py", "--vectors", "results", "--threads", str(threads)]
        run_program("The bundle's run.py", command, workspace)
        return workspace.scratch / "results"
