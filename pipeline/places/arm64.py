"""An Arm CPU, as `arm64` or `arm64:CORE`: this computer's own if it has one, and otherwise an emulated one."""

import math
import tempfile
from dataclasses import replace
from pathlib import Path

from paritygate.pipeline._support.errors import Unavailable, choose_from
from paritygate.pipeline._support.process.spawn import tool_environment
from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline.places import cpu
from paritygate.pipeline.places.base import Authority, Place, Runnable
from paritygate.pipeline.places.emulator import budget
from paritygate.pipeline.places.session import Session
from paritygate.schemas.params import Tools

DEFAULT_CORE = "cortex-a76"  # it has fp16 arithmetic and dot products, as an RK3588's big cores do
CORES = (DEFAULT_CORE, "cortex-a35", "cortex-a53", "cortex-a55", "cortex-a57", "cortex-a72", "cortex-a710")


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

    def open(self, model: Runnable, workspace: Workspace) -> Session:
        """Starts the model's run.py. The first use on a machine installs the emulator."""
        from paritygate.pipeline.places.emulator.environment import emulated_python
        from paritygate.pipeline.places.served import Served, ServedSession

        assert model.runtime
        if self.is_native:
            python = [model.python(workspace.tools)]
        else:
            try:
                python = emulated_python(model.runtime, self.address or DEFAULT_CORE, workspace)
            except Unavailable as error:
                raise NoEmulator(error.reason) from None
            # The work is held to a budget instead, so that a verdict does not depend on this computer's speed.
            patient = workspace.tools.model_copy(update={"timeout": max(workspace.tools.timeout, Tools().timeout)})
            workspace = replace(workspace, tools=patient)
        folder = Path(tempfile.mkdtemp(dir=workspace.scratch))
        for name, content in model.as_bundle().items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_bytes(content)
        # On one thread, since the order of an fp16 sum follows the number of threads.
        command = [*python, str(folder / "run.py"), "--serve", "--threads", "1"]

        def start() -> Session:
            child = Served(model.tool, command, tool_environment({"OMP_NUM_THREADS": "1"}), workspace)
            return ServedSession(child, model.interface, self.kind)

        session = start()
        session.copies = [lambda _: start()] * (min(workspace.threads, cpu.MAX_COPIES) - 1)
        return session
