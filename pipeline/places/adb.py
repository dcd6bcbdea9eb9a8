"""An Android or Linux device that the user's own `adb` reaches, as `adb` or `adb:SERIAL`. It needs no Python."""

from typing import TYPE_CHECKING

from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline.places.compiled import Compiled

if TYPE_CHECKING:
    from paritygate.pipeline.places.compiled_session import Machine


class Adb(Compiled):
    kind = "adb"
    is_timed = True
    summary = "a device, over adb"
    crash_fix = "Check the connection, the free memory and storage, and the toolchain."

    def describe(self) -> str:
        return f"the device {self.address}" if self.address else "the device that adb reaches"

    def machine(self, workspace: Workspace) -> "Machine":
        from paritygate.pipeline.places.adb_machine import AdbMachine

        return AdbMachine(self.address, workspace)
