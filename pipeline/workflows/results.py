"""What each step returns: a view of the folder that it wrote, so that a later process can open it again."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from paritygate.pipeline._support.arrays import Arrays, read_samples
from paritygate.pipeline._support.files import read_json
from paritygate.pipeline.backends import backend_named
from paritygate.pipeline.backends.base import LOWERED, Backend
from paritygate.pipeline.data.ports import describe_size
from paritygate.pipeline.data.samples import Samples
from paritygate.pipeline.devices.base import Runnable
from paritygate.pipeline.gate.reference import Reference
from paritygate.schemas.bundle import Runtime
from paritygate.schemas.jobs import ConvertJob, ExportJob
from paritygate.schemas.params import Output, Size
from paritygate.schemas.ports import Interface
from paritygate.schemas.records import Conversion, ExportRecord, Outline, Outlines, Ranges

RECORD, ONNX, REFERENCE, TRACED = "record.json", "model.onnx", "reference.bin", "traced.pt"


@dataclass(frozen=True)
class Exported:
    """A model as ONNX, with its samples and the reference's outputs for them."""

    job: ExportJob
    samples: Samples
    folder: Path

    @cached_property
    def record(self) -> ExportRecord:
        return read_json(self.folder / RECORD, ExportRecord)

    @cached_property
    def reference(self) -> Sequence[Arrays]:
        return read_samples(self.folder / REFERENCE)

    def references(self, kinds: Mapping[str, Output] | None = None, size: Size | None = None) -> list[Reference]:
        """The reference as the gate takes it: one for each size, or for `size` alone."""
        samples, sizes = self.samples, [size] if size else self.samples.index.sizes
        return [
            Reference(self.reference, samples.gated(one), samples.labels, kinds, describe_size(one)) for one in sizes
        ]


@dataclass(frozen=True)
class Graph:
    """The exported or the simplified ONNX graph. Its gate leaves files for later gates in the folder `gate`."""

    folder: Path
    gate: Path

    @property
    def onnx(self) -> Path:
        return self.folder / ONNX

    @property
    def kept_outputs(self) -> Path:
        return self.gate / "outputs.bin"

    @property
    def ranges(self) -> Path:
        return self.gate / "ranges.json"


@dataclass(frozen=True)
class Graphs:
    """A model with both its graphs, which is what every target starts from."""

    model: Exported
    exported: Graph
    simplified: Graph

    def of_route(self, route: str) -> Graph:
        """The graph that a route starts from, or that is nearest to it."""
        return self.simplified if route in ("simplified", LOWERED) else self.exported

    @cached_property
    def ranges(self) -> Ranges:
        return read_json(self.exported.ranges, Ranges)

    def outline(self, route: str) -> Outline:
        outlines = read_json(self.simplified.folder / RECORD, Outlines)
        return outlines.simplified if self.of_route(route) is self.simplified else outlines.exported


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

    @property
    def backend(self) -> Backend:
        return backend_named(self.job.backend)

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
        return self.backend.runtime(self.job.arithmetic, self.job.platform, self.job.tools)

    def runnable(self, interface: Interface) -> Runnable:
        """The files as they ship, with the options that the bundle states."""
        return self.backend.runnable(self.files, interface, self.runtime, self.job.platform)
