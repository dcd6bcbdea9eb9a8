"""Running a build's hardest samples on an Arm CPU."""

from dataclasses import dataclass
from pathlib import Path

from paritygate.pipeline._support.errors import ToolError, Unavailable
from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline._support.progress import working
from paritygate.pipeline.devices.arm64 import Arm64
from paritygate.pipeline.devices.base import Runnable
from paritygate.pipeline.workflows.phone.choosing import BUDGET, MANY_MINUTES, within_budget
from paritygate.pipeline.workflows.recording import record
from paritygate.pipeline.workflows.results import Graphs
from paritygate.schemas.records import Emulation

_WORTH_A_PROCESS = BUDGET / 8  # less takes no longer than starting another emulator


@dataclass(frozen=True)
class Emulator:
    """An Arm device with a model's samples. Only `on_request` does it run a sample that takes many minutes."""

    device: Arm64
    graphs: Graphs
    workspace: Workspace
    on_request: bool

    def run(self, model: Runnable, ranked: list[int], path: Path, budgets: int = 1) -> Emulation:
        """Runs as many of the `ranked` samples as the budget holds, or on a real Arm CPU all, and saves the outputs."""
        strains, indices = self.graphs.ranges.samples, sorted(ranked)
        if not self.device.is_native:
            if not (affordable := [at for at in ranked if self.on_request or strains[at].work <= MANY_MINUTES]):
                return Emulation(skipped=f"one sample would take about {strains[ranked[0]].work / BUDGET:.0f} minutes")
            indices = sorted(within_budget(affordable, strains, budgets))
        others = min(int(sum(strains[index].work for index in indices) / _WORTH_A_PROCESS), len(indices) - 1)
        try:
            with self.device.open(model, self.workspace) as session:
                session.copies, session.samples_per_copy = session.copies[:others], 1
                with working(f"Running {len(indices)} of {len(ranked)} samples on {self.device.describe()}"):
                    return Emulation(recording=record(session, self.graphs.model.samples, indices, path, "Emulating"))
        except Unavailable as error:
            return Emulation(skipped=error.reason)
        except ToolError as error:
            return Emulation(crash=error.reason)
