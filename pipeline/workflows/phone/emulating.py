"""Running a build's hardest samples on an Arm CPU."""

from collections.abc import Mapping
from pathlib import Path

from paritygate.pipeline._support.errors import ToolError, Unavailable
from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline._support.progress import working
from paritygate.pipeline.data.samples import Samples
from paritygate.pipeline.devices.arm64 import Arm64
from paritygate.pipeline.devices.base import Runnable
from paritygate.pipeline.workflows.phone.choosing import BUDGET, MANY_MINUTES, within_budget
from paritygate.pipeline.workflows.recording import record
from paritygate.schemas.records import Emulation, Strain

_WORTH_A_PROCESS = BUDGET / 8  # less takes no longer than starting another emulator


def emulate(
    device: Arm64,
    model: Runnable,
    samples: Samples,
    ranked: list[int],
    strains: Mapping[int, Strain],
    path: Path,
    workspace: Workspace,
    budgets: int = 1,
) -> Emulation:
    """Runs as many of the `ranked` samples as the budget holds, or on a real Arm CPU all, and saves their outputs.

    It raises Unavailable if there is no emulator.
    """
    indices = sorted(ranked if device.is_native else within_budget(ranked, strains, budgets))
    title = f"Running {len(indices)} of {len(ranked)} samples on {device.describe()}"
    try:
        with device.open(model, workspace) as session:
            session.copies = session.copies[
                : min(int(sum(strains[at].work for at in indices) / _WORTH_A_PROCESS), len(indices) - 1)
            ]
            session.samples_per_copy = 1
            with working(title):
                return Emulation(recording=record(session, samples, indices, path, "Emulating"))
    except Unavailable:
        raise
    except ToolError as error:
        return Emulation(crash=error.reason)


def too_slow(device: Arm64, strain: Strain) -> str | None:
    """Why even that one sample is not run unless it is asked for, if so."""
    if device.is_native or strain.work <= MANY_MINUTES:
        return None
    return f"one sample would take about {strain.work / BUDGET:.0f} minutes"
