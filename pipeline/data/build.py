"""Decoding a model's calibration and validation sets into the one file of samples that every stage reads."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from paritygate.pipeline._support.arrays import Arrays, write_samples
from paritygate.pipeline._support.errors import UserError
from paritygate.pipeline._support.files import write_json
from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline._support.progress import counted
from paritygate.pipeline._support.user_code.watching import Reads
from paritygate.pipeline.data import decode
from paritygate.pipeline.data.items import Item, capped, find_items
from paritygate.pipeline.data.lengths import OWN, Sizing, extremes, padded, size_of
from paritygate.pipeline.data.ports import describe_size, input_ports, is_dynamic, sized
from paritygate.pipeline.data.rows import RowReader
from paritygate.pipeline.data.samples import ASSETS, INDEX_FILE, SAMPLES_FILE, Samples
from paritygate.pipeline.data.streams import read_stream
from paritygate.pipeline.runtime.tensors import is_pixels
from paritygate.schemas.jobs import CalibrateJob
from paritygate.schemas.params import Size
from paritygate.schemas.records import Member, SampleEntry, SampleIndex

Batch = tuple[list[Item], Arrays]


def build_samples(
    job: CalibrateJob, folder: Path, workspace: Workspace, given: Mapping[str, list[Item]] | None = None
) -> tuple[Samples, Reads | None]:
    """Decodes the job's sets into `folder`. Returns the samples, and the files that the user's code has read.

    `given` holds sets that are not files, under the name that the job has in place of their path.
    """
    with ExitStack() as resources:
        reader = RowReader(job, folder / ASSETS, workspace, resources)
        builder = _Builder(job, reader, resources, given or {})
        write_samples(folder / SAMPLES_FILE, builder.samples())
        reads = reader.finish()
    write_json(folder / INDEX_FILE, builder.index)
    return Samples(folder), reads


@dataclass
class _Set:
    path: str
    items: list[Item]
    gated: bool
    calibrates: bool
    own: list[Size] = field(default_factory=list)  # each item's lengths, where those decide the sizes


class _Builder:
    def __init__(
        self, job: CalibrateJob, reader: RowReader, resources: ExitStack, given: Mapping[str, list[Item]]
    ) -> None:
        self._job, self._reader, self._ports = job, reader, input_ports(job)
        sizes = job.sizes + [size for size in job.fixed_sizes if size not in job.sizes]
        self.index = SampleIndex(inputs=self._ports, sizes=sizes or [{}], entries=[])
        self._sets: list[_Set] = []
        for path, gated in [
            (job.calibration, not job.validation),
            *([(job.validation, True)] if job.validation else []),
        ]:
            found = given.get(path) or find_items(Path(path), job, resources)
            self._sets.append(_Set(path, items := capped(found, job.max_samples), gated, not self._sets))
            self.index.left_out += sorted({item.label for item in found} - {item.label for item in items})
        dynamic = [port for port in self._ports if is_dynamic(port)]
        has_free_lengths = dynamic and not job.state and not any(port.pixels for port in dynamic)
        self._sizing = self._by_own_lengths() if has_free_lengths else None

    def _by_own_lengths(self) -> Sizing | None:
        """Chooses the sizes from the samples' lengths. Returns None if every sample has a listed size already."""
        job, ports, gated = self._job, self._ports, self._sets[-1]
        for one in self._sets:
            items = counted(one.items, "Measuring samples")
            one.own = [size_of(self._rows(item, OWN), ports, item.label) for item in items]
        everything = [own for one in self._sets for own in one.own]
        is_text = all(isinstance(source, list) for source in gated.items[0].sources.values())
        sizing = Sizing(job.sizes, job.fixed_sizes, {str(port.shape[0]) for port in ports}, is_text)
        if sizing.are_as_listed(gated.own, everything):
            return None
        self.index.sizes = sizing.filled(gated.own, gated.path)
        self.index.without_samples = [size for size in job.sizes if size not in self.index.sizes]
        if len(own_sizes := extremes(everything)) == 1 and not self.index.sizes:
            self.index.sizes = own_sizes
            return None
        rows = self._rows(gated.items[0], OWN)
        if all(isinstance(port.shape[0], str) or len(rows[port.name]) == port.shape[0] for port in ports):
            self.index.sizes, self.index.own_sizes = [*self.index.sizes, OWN], own_sizes
        elif not self.index.sizes:
            raise UserError(
                f"{gated.path}: samples of different lengths fill no batch. List `sizes`, or use a batch of 1."
            )
        return sizing

    def samples(self) -> Iterator[Arrays]:
        for one in self._sets:
            used: set[str] = set()
            for position, size in enumerate(self.index.sizes):
                before = len(self.index.entries)
                self._reader.cut.clear()
                for members, sample in self._streams(one, size) if self._job.state else self._batches(one, size):
                    used.update(item.label for item in members)
                    self.index.entries.append(self._entry(one, position, members, sample))
                    yield sample
                if one.gated and len(self.index.entries) == before:
                    raise UserError(
                        f"{one.path} has no sample of size {describe_size(size)}. Add some, or drop that size."
                    )
            if unused := next((item.label for item in one.items if item.label not in used), None):
                raise UserError(f"{unused} fits none of the model's `sizes`. Add its size there, or pad the sample.")

    def _entry(self, own: _Set, size: int, members: list[Item], sample: Arrays) -> SampleEntry:
        images = [port.name for port in self._ports if port.pixels or self._job.inputs[port.name].preprocess]
        sources = members[0].sources
        return SampleEntry(
            label=" + ".join(item.label for item in members),
            members=[Member(label=item.label, photo=self._reader.photos.get(item.label)) for item in members],
            size=size,
            gated=own.gated,
            is_cut=any(item.label in self._reader.cut for item in members),
            calibrates=own.calibrates,
            files={
                name: [str(item.sources[name]) for item in members]
                for name in images
                if isinstance(sources.get(name), Path)
            },
            steps=next(len(sample[name]) for name in sample if name not in self._job.state) if self._job.state else 0,
        )

    def _streams(self, own: _Set, size: Size) -> Iterator[Batch]:
        for item in counted(own.items, "Reading streams"):
            if stream := read_stream(self._reader, item, self._ports, self._job.state, size):
                yield [item], stream

    def _batches(self, own: _Set, size: Size) -> Iterator[Batch]:
        """Groups consecutive items into batches of that size. The last batch is filled up with the first items."""
        sizing, items = self._sizing, own.items
        if sizing:
            items = [item for item, lengths in zip(items, own.own, strict=True) if sizing.takes(size, lengths)]
        if sizing and size == OWN:
            yield from (([item], self._rows(item, OWN)) for item in counted(items, "Reading samples"))
            return
        shapes = {port.name: sized(port.shape, size) for port in self._ports}
        first: list[tuple[Item, Arrays]] = []
        pending: list[tuple[Item, Arrays]] = []
        needed = 1
        for item in counted(items, "Reading samples"):
            if (rows := self._fitting(self._rows(item, size), shapes)) is None:
                continue
            needed = max(shapes[name][0] // len(row) for name, row in rows.items())
            pending.append((item, rows))
            if len(pending) >= needed:
                yield _concatenated(pending, shapes)
                first, pending = first or pending, []
        if pending:
            yield _concatenated((pending + (first or pending) * needed)[:needed], shapes)

    def _rows(self, item: Item, size: Size) -> Arrays:
        shapes = ([size.get(str(length), length) for length in port.shape] for port in self._ports)
        return {port.name: self._reader.row(item, port, shape) for port, shape in zip(self._ports, shapes, strict=True)}

    def _fitting(self, rows: Arrays, shapes: dict[str, list[int]]) -> Arrays | None:
        """The rows padded to `shapes`, where sizes follow the samples. Otherwise None unless they fit already."""
        arrays = {port.name: rows[port.name] for port in self._ports if not is_pixels(rows[port.name], dict(port))}
        if self._sizing:
            return rows | {name: padded(row, shapes[name]) for name, row in arrays.items()}
        return (
            rows if all(decode.with_batch_axis(row, shapes[name]) is not None for name, row in arrays.items()) else None
        )


def _concatenated(members: list[tuple[Item, Arrays]], shapes: dict[str, list[int]]) -> Batch:
    batch = {}
    for name, shape in shapes.items():
        rows = [arrays[name] for _, arrays in members]
        if len({row.dtype for row in rows}) > 1:
            raise UserError(f"{members[0][0].label}: a batch mixes images and ready tensors. Keep to one form.")
        batch[name] = np.concatenate(rows)[: shape[0]]
    return [item for item, _ in members], batch
