"""Decoding a model's calibration and validation sets into the one file of samples that every stage reads."""

from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path

import numpy as np

from paritygate.pipeline._support.arrays import Array, Arrays, write_samples
from paritygate.pipeline._support.errors import UserError
from paritygate.pipeline._support.files import write_json
from paritygate.pipeline._support.process.child import Child
from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline._support.progress import counted
from paritygate.pipeline._support.user_code.loading import user_child
from paritygate.pipeline._support.user_code.watching import Reads
from paritygate.pipeline.data import decode
from paritygate.pipeline.data.depths import BitDepths
from paritygate.pipeline.data.items import Item, capped, find_items
from paritygate.pipeline.data.ports import describe_size, input_port, sized
from paritygate.pipeline.data.samples import INDEX_FILE, SAMPLES_FILE, Samples
from paritygate.schemas.jobs import CalibrateJob
from paritygate.schemas.ports import Port
from paritygate.schemas.records import Member, SampleEntry, SampleIndex


def build_samples(
    job: CalibrateJob, folder: Path, workspace: Workspace, given: Mapping[str, list[Item]] | None = None
) -> tuple[Samples, Reads | None]:
    """Decodes the job's sets into `folder`. Returns them, and what the user's `preprocess` functions have read.

    `given` holds sets that are not files, under the name that the job has in place of their path.
    """
    with ExitStack() as resources:
        builder = _Builder(job, workspace, resources, given or {})
        write_samples(folder / SAMPLES_FILE, builder.samples())
        reads = builder.user_process.call("reads") if job.functions else None
    write_json(folder / INDEX_FILE, builder.index)
    return Samples(folder), reads


def check_samples(job: CalibrateJob, workspace: Workspace) -> SampleIndex:
    """Decodes every sample without storing it, and returns their index."""
    with ExitStack() as resources:
        builder = _Builder(job, workspace, resources, {})
        deque(builder.samples(), 0)
    return builder.index


class _Builder:
    def __init__(
        self, job: CalibrateJob, workspace: Workspace, resources: ExitStack, given: Mapping[str, list[Item]]
    ) -> None:
        self._job, self._workspace, self._resources, self._given = job, workspace, resources, given
        ports = [input_port(name, settings) for name, settings in job.inputs.items()]
        self.index = SampleIndex(inputs=ports, sizes=job.sizes or [{}], entries=[])
        self._depths, self._photos = BitDepths(), dict[str, tuple[int, int]]()

    def samples(self) -> Iterator[Arrays]:
        job = self._job
        sets = [(job.calibration, job.validation is None, True)]
        if job.validation:
            sets.append((job.validation, True, False))
        for path, gated, calibrates in sets:
            found = self._given.get(path) or find_items(Path(path), job.inputs, self._resources)
            items = capped(found, job.max_samples)
            self.index.left_out += sorted({item.label for item in found} - {item.label for item in items})
            used: set[str] = set()
            for position, size in enumerate(self.index.sizes):
                before = len(self.index.entries)
                for members, sample in self._batches(items, size):
                    used.update(item.label for item in members)
                    label = " + ".join(item.label for item in members)
                    files = {
                        name: [str(item.sources[name]) for item in members]
                        for name, source in members[0].sources.items()
                        if isinstance(source, Path)
                    }
                    entry = SampleEntry(label=label, size=position, gated=gated, calibrates=calibrates, files=files)
                    entry.members = [Member(label=one.label, photo=self._photos.get(one.label)) for one in members]
                    self.index.entries.append(entry)
                    yield sample
                if gated and len(self.index.entries) == before:
                    raise UserError(f"{path} has no sample of size {describe_size(size)}. Add some, or drop that size.")
            if unused := next((item.label for item in items if item.label not in used), None):
                raise UserError(f"{unused} fits none of the model's `sizes`. Add its size there, or pad the sample.")
        self._depths.check()
        if job.functions:
            self.user_process.call("check_depths")

    def _batches(self, items: list[Item], size: dict[str, int]) -> Iterator[tuple[list[Item], Arrays]]:
        """Fills a batch above one from consecutive items; the last one is completed from the first."""
        shapes = {port.name: sized(port.shape, size) for port in self.index.inputs}
        first: list[tuple[Item, Arrays]] = []
        pending: list[tuple[Item, Arrays]] = []
        needed = 1
        for item in counted(items, "Reading samples"):
            if (rows := self._rows(item, shapes)) is None:
                continue
            needed = max(shapes[name][0] // len(row) for name, row in rows.items())
            pending.append((item, rows))
            if len(pending) >= needed:
                yield _joined(pending, shapes)
                first, pending = first or pending, []
        if pending:
            yield _joined((pending + (first or pending) * needed)[:needed], shapes)

    def _rows(self, item: Item, shapes: dict[str, list[int]]) -> Arrays | None:
        rows = {port.name: self._row(item, port, shapes[port.name]) for port in self.index.inputs}
        fitting = {name: row for name, row in rows.items() if row is not None}
        return fitting if len(fitting) == len(rows) else None

    def _row(self, item: Item, port: Port, shape: list[int]) -> Array | None:
        source, function = item.sources[port.name], self._job.inputs[port.name].preprocess
        if not isinstance(source, Path):
            array = source()
            if port.pixels and array.dtype == np.uint8:
                return self._fitted(decode.array_as_pixels(array, port.pixels, item.label), item, port, shape)
        elif port.pixels:
            return self._fitted(np.asarray(self._depths.read(source, port.pixels.color == "gray")), item, port, shape)
        elif isinstance(function, str):
            array = self.user_process.call("preprocess", function, tuple(self._job.code), source)
        else:
            raise UserError(
                f"{source} is not an array, so models.{self._job.model}.inputs.{port.name} needs `preprocess`, as in "
                "preprocess: {mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}."
            )
        row = decode.with_batch_axis(array, shape)
        if row is None and len(self.index.sizes) == 1:
            raise UserError(
                f'{item.label} has shape {list(array.shape)}, but input "{port.name}" is {shape}. '
                "Correct the sample, or the input's `shape`."
            )
        return None if row is None else decode.as_dtype(row, port, item.label)

    def _fitted(self, pixels: Array, item: Item, port: Port, shape: list[int]) -> Array:
        assert port.pixels
        self._photos.setdefault(item.label, (pixels.shape[1], pixels.shape[0]))
        return decode.fitted_pixels(pixels, port.pixels, port, shape)

    @cached_property
    def user_process(self) -> Child:
        return self._resources.enter_context(
            user_child("preprocess", f"{__package__}.worker", self._workspace, self._job.env)
        )


def _joined(members: list[tuple[Item, Arrays]], shapes: dict[str, list[int]]) -> tuple[list[Item], Arrays]:
    batch = {}
    for name, shape in shapes.items():
        rows = [arrays[name] for _, arrays in members]
        if len({row.dtype for row in rows}) > 1:
            raise UserError(f"{members[0][0].label}: a batch mixes pictures and ready tensors. Keep to one form.")
        batch[name] = np.concatenate(rows)[: shape[0]]
    return [item for item, _ in members], batch
