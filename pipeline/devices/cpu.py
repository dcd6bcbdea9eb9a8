"""This computer's processor."""

from pathlib import Path

from paritygate.pipeline._support.process.spawn import run_program
from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline.devices.base import Device, Runnable


class Cpu(Device):
    kind = "cpu"

    def describe(self) -> str:
        return "this computer's CPU"

    def run_bundle(self, model: Runnable, workspace: Workspace) -> Path:
        threads = model.threads or workspace.threads
        command = [model.python(workspace.tools), "run.py", "--vectors", "results", "--threads", str(threads)]
        run_program("The bundle's run.py", command, workspace)
        return workspace.scratch / "results"
