"""One target's model files, with the record of how they were made."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from paritygate.pipeline._support.files import read_json
from paritygate.pipeline.backends import backend_named
from paritygate.pipeline.backends.base import Backend
from paritygate.pipeline.model.exported import PARTS, RECORD
from paritygate.pipeline.places.base import Runnable
from paritygate.schemas.bundle import Runtime
from paritygate.schemas.jobs import ConvertJob
from paritygate.schemas.ports import Interface
from paritygate.schemas.records import Conversion


@dataclass(frozen=True)
class Converted:
    """One target's model files, and the record of how they were made.

    Large outputs of a simulator or the screen are not kept in `folder`, but at `handover` until the gate has passed.
    """

    job: ConvertJob
    folder: Path
    handover: Path

    @cached_property
    def record(self) -> Conversion:
        return read_json(self.folder / RECORD, Conversion)

    def part(self, name: str) -> "Converted":
        job = self.job.parts[name]
        return Converted(job, self.folder / PARTS / name, self.handover.with_name(f"{job.target}.bin"))

    @property
    def backend(self) -> Backend:
        return backend_named(self.job.backend)

    @property
    def is_fp16_on_arm(self) -> bool:
        return self.backend.runs_on_arm and self.job.arithmetic == "fp16"

    @property
    def files(self) -> list[Path]:
        return self.backend.model_files(self.folder)

    @property
    def float_outputs(self) -> Path:
        return self.folder / "float_build.bin"

    @property
    def simulated(self) -> Path:
        """The outputs of the vendor's simulator, or of the screen. No target has both."""
        return self.folder / "simulated.bin"

    @property
    def emulated(self) -> Path:
        return self.folder / "emulated.bin"

    @property
    def runtime(self) -> Runtime:
        return self.backend.runtime(self.job.arithmetic, self.job.platform, self.job.tools, self.record.interface)

    def runnable(self, interface: Interface) -> Runnable:
        """The files as they ship, with the options that the bundle states."""
        runtime = self.backend.runtime(self.job.arithmetic, self.job.platform, self.job.tools, interface)
        return self.backend.runnable(self.files, interface, runtime, self.job.platform)
