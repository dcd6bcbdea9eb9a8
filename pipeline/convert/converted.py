"""One target's model files, with the record of how they were made."""

import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from paritygate.pipeline._support.arrays import Arrays, read_samples
from paritygate.pipeline._support.errors import Unavailable
from paritygate.pipeline._support.files import read_json, sha256
from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline.backends import backend_named
from paritygate.pipeline.backends.base import Backend, Source
from paritygate.pipeline.backends.layers import Layers
from paritygate.pipeline.evaluate.engine import Recorded
from paritygate.pipeline.evaluate.network import Network
from paritygate.pipeline.model.exported import PARTS, RECORD, Graphs
from paritygate.pipeline.places.arm64 import NoEmulator
from paritygate.pipeline.places.base import Runnable
from paritygate.pipeline.places.session import Session
from paritygate.schemas.bundle import Runtime
from paritygate.schemas.jobs import ConvertJob
from paritygate.schemas.ports import Interface
from paritygate.schemas.records import Conversion, Recording
from paritygate.schemas.verdict import Role

KEPT_BYTES = 1_000_000  # larger outputs of the screen or a simulator are not worth their disk once the gate has passed


@dataclass(frozen=True)
class Converted:
    """One target's model files, and the record of how they were made.

    Large outputs of a simulator or the screen lie outside `folder`, at `large_outputs`, until the gate has passed.
    """

    job: ConvertJob
    folder: Path
    large_outputs: Path

    @cached_property
    def record(self) -> Conversion:
        return read_json(self.folder / RECORD, Conversion)

    def part(self, name: str) -> "Converted":
        if not name:
            return self
        job = self.job.parts[name]
        return Converted(job, self.folder / PARTS / name, self.large_outputs.with_name(f"{job.target}.bin"))

    @property
    def backend(self) -> Backend:
        return backend_named(self.job.backend)

    @property
    def is_fp16_on_arm(self) -> bool:
        return self.backend.runs_on_cpu and self.job.arithmetic == "fp16"

    @property
    def files(self) -> list[Path]:
        return self.backend.model_files(self.folder)

    @property
    def runtime(self) -> Runtime:
        return self.backend.runtime(self.job.arithmetic, self.job.platform, self.job.tools, self.record.interface)

    def runnable(self, interface: Interface) -> Runnable:
        """The files as they ship, with the options that the bundle states."""
        runtime = self.backend.runtime(self.job.arithmetic, self.job.platform, self.job.tools, interface)
        return self.backend.runnable(self.files, interface, runtime, self.job.platform)

    def network(
        self, graphs: Graphs, interface: Interface, source: Callable[[], Source], workspace: Workspace
    ) -> Network:
        """The files, for the engine. `source` gives what the converter was given, which the screen may need."""
        backend, shipped = self.backend, self.runnable(interface)

        def on_screen() -> Session:
            return backend.open_screen(source(), self.files, interface, workspace)

        return Network(
            partial(backend.open, self.files, interface, self.job.arithmetic, workspace),
            shipped,
            on_screen if self.is_fp16_on_arm else None,
            self.is_fp16_on_arm,
            graphs.ranges.samples,
            lambda sample: Layers(backend, shipped, sample, workspace),
        )

    def outputs_file(self, recording: Recording) -> Path:
        return self.folder / f"{recording.name}.outputs"

    def keep(self, recording: Recording, outputs: Path | None) -> Recording:
        """Stores a run's outputs for the gate, and returns the recording for the conversion's record."""
        if outputs:
            shutil.copyfile(outputs, self.outputs_file(recording))
        return recording.model_copy(update={"sha256": sha256(outputs) if outputs else ""})

    def set_large_outputs_aside(self) -> None:
        """No target has both a screen and a simulator."""
        for file in (self.outputs_file(one) for one in self.record.recordings if one.name in (Role.MODEL, Role.SCREEN)):
            if file.stat().st_size > KEPT_BYTES:
                self.large_outputs.parent.mkdir(parents=True, exist_ok=True)
                shutil.move(file, self.large_outputs)

    def recorded(self) -> Recorded:
        """The conversion's runs with their outputs, but for those whose outputs are no longer kept."""
        found: list[tuple[Recording, Sequence[Arrays]]] = [(one, []) for one in self.record.recordings if one.crash]
        for one in self.record.recordings:
            files = (file for file in (self.outputs_file(one), self.large_outputs) if file.exists())
            if file := next((file for file in files if sha256(file) == one.sha256), None):
                found.append((one, read_samples(file)))
        return found


@contextmanager
def emulator_required(job: ConvertJob) -> Iterator[None]:
    """Adds the way to waive it to the error of an emulator that was to run and could not."""
    try:
        yield
    except NoEmulator as error:
        unlist = "take arm64 out of the target's devices, and " * (job.emulate != "by default")
        raise Unavailable(
            f"{job.target} must run on arm64, but {error.reason}. Nothing is released.\n"
            f"  Fix: Mend that and run again. To release without it, {unlist}set `tools: {{emulate: false}}`, or "
            "`emulate=False` in Python. Only the fp16 screen then stands in for a phone."
        ) from None
