"""An Arm CPU, as `arm64` or `arm64:CORE`: this computer's own if it has one, and otherwise an emulated one."""

import math
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from paritygate.pipeline._support.errors import Unavailable, choose_from
from paritygate.pipeline._support.process.spawn import tool_environment
from paritygate.pipeline._support.process.warm import WarmProcess
from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline.places import cpu
from paritygate.pipeline.places.base import Authority, Place, Runnable
from paritygate.pipeline.places.emulator import budget
from paritygate.pipeline.places.session import Session
from paritygate.schemas.bundle import Runtime
from paritygate.schemas.params import Tools

if TYPE_CHECKING:
    from paritygate.pipeline.places.served import Served

DEFAULT_CORE = "cortex-a76"  # it has fp16 arithmetic and dot products, as an RK3588's big cores do
CORES = (DEFAULT_CORE, "cortex-a35", "cortex-a53", "cortex-a55", "cortex-a57", "cortex-a72", "cortex-a710")
_SERVE = ("--serve", "--threads", "1")  # the order of an fp16 sum follows the number of threads
_ONE_THREAD = {"OMP_NUM_THREADS": "1"}
_COPIED_BYTES = 500_000_000  # of model files in all processes together, since each holds the weights
_SLOW_BYTES = 2_000_000  # one sample of a larger model takes longer than starting an emulator


class NoEmulator(Unavailable):
    """The emulator could not be set up."""


class Arm64(Place):
    """One that runs `by_default`, and not because the user has listed it, leaves out samples of many minutes."""

    kind = "arm64"
    crash_fix = "Set `arithmetic: fp32` on the target, which avoids the runtime's fp16 code."

    def __init__(self, name: str | None = None, by_default: bool = False) -> None:
        super().__init__(name)
        self.authority = Authority.OWN if self.address else Authority.PHONE  # another core may have no fp16
        if not self.is_native:
            self.budget, self.largest_sample = budget.BUDGET, budget.MANY_MINUTES if by_default else math.inf

    @property
    def is_native(self) -> bool:
        return cpu.host_is_arm() and not self.address

    def problem(self) -> str | None:
        if self.address and self.address not in CORES:
            return f"the emulator has no core `{self.address}`. {choose_from(self.address, CORES)}"
        return None

    def describe(self) -> str:
        return "this computer's Arm CPU" if self.is_native else f"an emulated {(self.address or DEFAULT_CORE).title()}"

    def prepare(self, runtime: Runtime, workspace: Workspace) -> None:
        """Sets the emulator up for that runtime, and starts it without waiting."""
        if not self.is_native:
            self._warm_process(runtime, workspace).prepare()

    def open(self, model: Runnable, workspace: Workspace) -> Session:
        """Starts the model's run.py. The first use on a machine installs the emulator."""
        from paritygate.pipeline.places.served import ServedSession

        bundle = model.as_bundle()
        most = min(workspace.threads, max(_COPIED_BYTES // sum(map(len, bundle.values())), 1))
        if not self.is_native:
            return self._emulated(model, bundle, most, workspace)
        start = _starter([model.python(workspace.tools)], model.tool, bundle, workspace)
        session = ServedSession(start(), model.interface, self.kind)
        session.copies = [lambda _: ServedSession(start(), model.interface, self.kind)] * (most - 1)
        return session

    def _emulated(self, model: Runnable, bundle: Mapping[str, bytes], most: int, workspace: Workspace) -> Session:
        from paritygate.pipeline.places.emulator import arithmetic
        from paritygate.pipeline.places.emulator.results import Results
        from paritygate.pipeline.places.emulator.session import EmulatedSession

        assert model.runtime
        warm = self._warm_process(model.runtime, workspace)
        # The work is held to a budget instead, so that a verdict does not depend on this computer's speed.
        patient = workspace.tools.model_copy(update={"timeout": max(workspace.tools.timeout, Tools().timeout)})
        start = _starter(warm.python, model.tool, bundle, replace(workspace, tools=patient), warm)
        session = EmulatedSession(start, most, Results([*warm.python, *_SERVE], bundle), model.interface, self.kind)
        session.speed = arithmetic.SPEED if arithmetic.PLUGIN in warm.python else 1
        if sum(map(len, bundle.values())) > _SLOW_BYTES * session.speed:
            session.share_among(most)
        return session

    def _warm_process(self, runtime: Runtime, workspace: Workspace) -> WarmProcess:
        from paritygate.pipeline.places.emulator.environment import emulated_python

        try:
            python = emulated_python(runtime, self.address or DEFAULT_CORE, workspace)
        except Unavailable as error:
            raise NoEmulator(error.reason) from None
        return WarmProcess(python, f"{__package__}.emulator.guest", tool_environment(_ONE_THREAD))


def _starter(
    python: Sequence[str], tool: str, bundle: Mapping[str, bytes], workspace: Workspace, warm: WarmProcess | None = None
) -> "Callable[[], Served]":
    """Writes the bundle into the scratch folder, and returns what starts its run.py."""
    from paritygate.pipeline.places.served import Served

    folder = Path(tempfile.mkdtemp(dir=workspace.scratch))
    for name, content in bundle.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(content)
    command = [*python, str(folder / "run.py"), *_SERVE]
    return partial(Served, tool, command, tool_environment(_ONE_THREAD), workspace, warm)
