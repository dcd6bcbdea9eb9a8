"""Places that run the C++ which ships, built with the real runtime: `cpp` is this computer."""

from abc import abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING

from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline.places.base import Place, Processor, Runnable
from paritygate.pipeline.places.session import Session

if TYPE_CHECKING:
    from paritygate.pipeline.places.compiled_session import Machine


class Compiled(Place):
    processors = (Processor.CPU, Processor.NPU)
    crash_fix = "Check that the C++ library is of the version that the release states."
    summary: str  # the place as a release names it

    @abstractmethod
    def machine(self, workspace: Workspace) -> "Machine":
        """Where its programs run. It raises Unavailable if that is not there."""

    def open(self, model: Runnable, workspace: Workspace) -> Session:
        from paritygate.pipeline.places.compiled_session import CompiledSession

        return CompiledSession(model, self.machine(workspace), self.kind, workspace)

    def run_selftest(self, model: Runnable, target: Path, workspace: Workspace) -> None:
        """Builds the selftest of a target's folder, and runs it there. It raises ToolError if that fails."""
        from paritygate.pipeline.places.compiled_session import run_selftest

        run_selftest(model, target, self.machine(workspace), workspace)


class Cpp(Compiled):
    kind = "cpp"
    summary = "the computer that built the release"

    def describe(self) -> str:
        return "this computer, through the C++"

    def machine(self, workspace: Workspace) -> "Machine":
        from paritygate.pipeline.places.compiled_session import Machine

        return Machine(workspace)
