"""What each step returns: a view of the folder that it wrote, so that a later process can open it again."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from paritygate.pipeline._support.arrays import Arrays, read_samples
from paritygate.pipeline._support.files import read_json
from paritygate.pipeline.backends.base import LOWERED
from paritygate.pipeline.data.samples import Samples
from paritygate.pipeline.gate.reference import Reference
from paritygate.schemas.jobs import ExportJob
from paritygate.schemas.params import Output, Size
from paritygate.schemas.records import ExportRecord, Labels, Outline, Outlines, Ranges

RECORD, ONNX, REFERENCE, TRACED = "record.json", "model.onnx", "reference.bin", "traced.pt"
WHOLE, STEPS, STREAMS, PARTS, JOIN = "whole", "steps", "streams.bin", "parts", "join"
LEADS, EXAMPLE = "leads.bin", "example.bin"


@dataclass(frozen=True)
class Exported:
    """A model as ONNX, with its samples and the reference's outputs for them. One in parts has no graph of its own."""

    job: ExportJob
    given: Samples
    folder: Path

    @cached_property
    def record(self) -> ExportRecord:
        return read_json(self.folder / RECORD, ExportRecord)

    @cached_property
    def whole(self) -> Samples:
        """The user's samples, with any noise that was drawn for them. For a part, its recorded calls."""
        return Samples(self.folder / WHOLE) if (self.folder / WHOLE).exists() else self.given

    @cached_property
    def samples(self) -> Samples:
        """Single calls of the model. For streams, some of their steps, each with the reference's state."""
        return Samples(self.folder / STEPS) if self.job.state else self.whole

    @cached_property
    def reference(self) -> Sequence[Arrays]:
        return read_samples(self.folder / REFERENCE)

    @property
    def example(self) -> Arrays:
        """The input that was traced: the first sample, unless another gave a better graph."""
        return (read_samples(self.folder / EXAMPLE) if (self.folder / EXAMPLE).exists() else self.samples.stored)[0]

    @cached_property
    def leads(self) -> Sequence[Arrays]:
        """For each sample, how far its class numbers are from a tie. It is empty for a model that gives none."""
        return read_samples(self.folder / LEADS) if (self.folder / LEADS).exists() else ()

    @cached_property
    def stream_outputs(self) -> Sequence[Arrays]:
        return read_samples(self.folder / STREAMS)

    @property
    def is_part(self) -> bool:
        return any(entry.origin for entry in self.whole.index.entries)

    def part(self, name: str) -> "Exported":
        """One of its networks. Here and on the other results, the name `ALONE` gives the model itself."""
        return Exported(self.job.parts[name], self.given, self.folder / PARTS / name) if name else self

    def references(self, kinds: Mapping[str, Output] | None = None, size: Size | None = None) -> list[Reference]:
        """The reference as the gate takes it: one for each size, or for `size` alone."""
        samples, sizes, kinds = self.samples, [size] if size else self.samples.index.sizes, dict(kinds or {})
        kinds |= {name: kinds.get(name, Output()).model_copy(update={"kind": "sequence"}) for name in self.record.texts}
        return [self._reference_of(samples.gated(one), kinds, one) for one in sizes]

    def references_among(self, indices: Sequence[int], kinds: Mapping[str, Output]) -> list[Reference]:
        """The same for any samples, such as those that set an int8 build's ranges."""
        samples, entries = self.samples, self.samples.index.entries
        return [
            self._reference_of(own, kinds, size)
            for place, size in enumerate(samples.index.sizes)
            if (own := [index for index in indices if entries[index].size == place])
        ]

    def _reference_of(self, indices: Sequence[int], kinds: Mapping[str, Output], size: Size) -> Reference:
        has_detections = any(one.kind == "detections" for one in kinds.values())
        picks = self.record.picks_rows if has_detections and not self.job.parts else None  # `join` may pick rows too
        labels, size_name = self.samples.labels, self.samples.size_name(size)
        return Reference(self.reference, indices, labels, kinds, size_name, picks, self.leads)


@dataclass(frozen=True)
class Graph:
    """The exported or the simplified ONNX graph. Its gate leaves files for later gates in the folder `gate`."""

    folder: Path
    gate: Path

    def part(self, name: str) -> "Graph":
        return Graph(self.folder / PARTS / name, self.gate / PARTS / name) if name else self

    @property
    def onnx(self) -> Path:
        return self.folder / ONNX

    @property
    def kept_outputs(self) -> Path:
        return self.gate / "outputs.bin"

    @property
    def ranges(self) -> Path:
        return self.gate / "ranges.json"

    @property
    def labels_file(self) -> Path:
        return self.gate / "labels.json"

    @property
    def labels(self) -> Labels:
        """Those that the exported graph's gate has stored, if the model has any."""
        return read_json(self.labels_file, Labels) if self.labels_file.exists() else Labels()


@dataclass(frozen=True)
class Graphs:
    """A model with both its graphs, which is what every target starts from."""

    model: Exported
    exported: Graph
    simplified: Graph

    def part(self, name: str) -> "Graphs":
        return Graphs(self.model.part(name), self.exported.part(name), self.simplified.part(name)) if name else self

    def of_route(self, route: str) -> Graph:
        """The graph that a route starts from, or that is nearest to it."""
        return self.simplified if route in ("simplified", LOWERED) else self.exported

    @cached_property
    def ranges(self) -> Ranges:
        return read_json(self.exported.ranges, Ranges)

    def steady_samples(self, size: Size | None) -> list[int]:
        """The gated samples, or the half that is furthest from a tie in a top-k inside the network, if it has one.

        Such a tie falls either way even in fp32, and then shifts every output.
        """
        gaps = {index: self.ranges.samples[index].gap for index in self.model.samples.gated(size)}
        middle = statistics.median_low(gaps.values())
        return [index for index, gap in gaps.items() if gap >= middle]

    def outline(self, route: str) -> Outline:
        outlines = read_json(self.simplified.folder / RECORD, Outlines)
        return outlines.simplified if self.of_route(route) is self.simplified else outlines.exported
