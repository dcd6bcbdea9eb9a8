"""Finding the way to export a PyTorch model that is right on the most inputs."""

import shutil
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from paritygate.pipeline._support.arrays import Arrays, write_samples
from paritygate.pipeline._support.errors import ToolError
from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline._support.progress import say
from paritygate.pipeline.backends.onnx.sessions import open_onnx
from paritygate.pipeline.model.exported import EXAMPLE, ONNX, TRACED, Exported
from paritygate.pipeline.model.reference import difference
from paritygate.pipeline.probes.export import ExportProbes
from paritygate.pipeline.probes.frozen import first_changed_node, frozen_node_cause
from paritygate.pipeline.probes.rounds import merit
from paritygate.schemas.params import Export
from paritygate.schemas.probes import Probed
from paritygate.schemas.records import ExportRecord
from paritygate.schemas.verdict import Cause

if TYPE_CHECKING:
    from paritygate.pipeline.model.exporters.worker import Worker

CHECK_SAMPLES, TOLERANCE = 4, 1e-3  # per size; and the relative error at which another way is tried
MOST_RETRACES = 2


@dataclass(eq=False)
class _Attempt:
    folder: Path
    exporter: str
    example: Arrays
    torchscript_error: str | None
    is_right: bool  # on the samples
    probed: Probed
    failing: Arrays | None

    @property
    def is_whole(self) -> bool:
        return self.is_right and self.probed.is_whole


class ExporterSearch:
    """Traces the first sample. If that graph fails an input, it traces that input, and then tries the other exporter.

    A trace of the failing input often takes the general path, such as the one that pads, and is right on all.
    """

    def __init__(
        self, torch: "Worker", model: Exported, record: ExportRecord, probes: ExportProbes, workspace: Workspace
    ) -> None:
        self._torch, self._model, self._record, self._probes, self._workspace = torch, model, record, probes, workspace
        self._attempts: list[_Attempt] = []

    def run(self) -> None:
        """Writes the best attempt's files into the model's folder, and fills the record in."""
        settings, record, folder = self._model.job.export, self._record, self._model.folder
        first = last = self._try(settings, self._model.samples.stored[0])
        if first.exporter != "dynamo" and not record.unrepeatable:
            with suppress(ToolError):
                for _ in range(MOST_RETRACES):
                    if last.failing and not last.is_whole:
                        last = self._try(settings.model_copy(update={"exporter": first.exporter}), last.failing)
            if settings.exporter == "auto" and not last.is_whole:
                with suppress(ToolError):
                    self._try(settings.model_copy(update={"exporter": "dynamo"}), first.example)
        right = [one for one in self._attempts if one.is_right and not one.probed.causes]
        best = max(right, key=lambda one: (one.is_whole, merit(one.probed)), default=first)
        if best.exporter != first.exporter:
            say("  The TorchScript exporter's graph is wrong on some inputs, so the dynamo exporter's is used")
        elif best is not first:
            say("  The first sample's trace is wrong on some inputs, so one of those is traced")
            write_samples(folder / EXAMPLE, [best.example])
        # The first trace is often the simpler one, so a converter that fails on the general graph may take it instead.
        traced = first if first in right and first.probed.values == best.probed.values else best
        record.exporter, record.probed, record.torchscript_error = best.exporter, best.probed, traced.torchscript_error
        shutil.move(best.folder / ONNX, folder / ONNX)
        if not traced.torchscript_error:
            shutil.move(traced.folder / TRACED, folder / TRACED)

    def _try(self, settings: Export, example: Arrays) -> _Attempt:
        folder, interface = self._workspace.inside(f"attempt-{len(self._attempts)}").scratch, self._record.interface
        exporter = self._torch.export(example, interface, settings, folder, folder / ONNX)
        error, probed = self._torch.save_traced(example, folder / TRACED), Probed()
        wrong = failing = None
        if not self._record.unrepeatable:
            wrong = self._first_wrong(folder / ONNX)
            used = settings.model_copy(update={"exporter": exporter})
            explain = partial(self._frozen_by_exporter, used, example, folder)
            outcome = self._probes.check(folder / ONNX, interface, example, exporter == "dynamo", explain)
            probed, failing = outcome.probed, outcome.failing
            error = error or ("tracing freezes what the model reads of its inputs" if outcome.is_untraceable else None)
        if wrong and self._probes.takes_another_path(example, wrong):
            failing = wrong
        self._attempts.append(attempt := _Attempt(folder, exporter, example, error, not wrong, probed, failing))
        return attempt

    def _first_wrong(self, graph: Path) -> Arrays | None:
        """The first of a few samples on which the graph fails, or is far from the reference. Its gate runs them all."""
        samples, sample = self._model.samples, self._model.samples.stored[0]
        try:
            with open_onnx(graph, self._record.interface, self._workspace) as session:
                for index in samples.few(samples.gated(), CHECK_SAMPLES):
                    sample = samples.stored[index]
                    if difference(self._model.reference[index], session.run(sample), TOLERANCE):
                        return sample
        except ToolError:
            return sample
        return None

    def _frozen_by_exporter(
        self, settings: Export, example: Arrays, folder: Path, failing: Arrays, _: str
    ) -> Cause | None:
        """Where the graph of the failing input first differs, for a size that Python never read."""
        interface, other = self._record.interface, folder / "other.onnx"
        with suppress(ToolError):
            self._torch.export(failing, interface, settings, folder, other)
            if node := first_changed_node(folder / ONNX, other):
                return frozen_node_cause(node, self._torch.line_of(node, example, interface, settings, folder))
        return None
