"""Preparing the file that a converter is given on each route: an ONNX graph with its repairs, or traced TorchScript."""

from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from paritygate.pipeline._support.errors import ToolError
from paritygate.pipeline._support.process.child import Child
from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline.backends import backend_named
from paritygate.pipeline.backends.base import LOWERED, Backend, Build, Source
from paritygate.pipeline.model.exported import TRACED, Exported, Graphs
from paritygate.pipeline.passes.registry import CUT_DECODING
from paritygate.pipeline.places.session import Session
from paritygate.schemas.jobs import ConvertJob
from paritygate.schemas.params import Size
from paritygate.schemas.ports import Interface
from paritygate.schemas.records import RepairOutcome, RepairRequest

if TYPE_CHECKING:
    from paritygate.pipeline.passes.worker import Worker

REPAIR_WORKER = "paritygate.pipeline.passes.worker"
PROOF_SAMPLES = 32  # per size; should the gate fail on another sample, the diagnosis tests the repairs on that one


class WrongCut(ToolError):
    """The target's `cut` does not fit a route's graph."""


def prepare_source(
    graphs: Graphs,
    job: ConvertJob,
    route: str,
    skipped: Collection[str],
    workspace: Workspace,
    prove: bool = True,
    fit: bool = False,
    up_to: str | None = None,
) -> tuple[Source, RepairOutcome]:
    """Makes the repairs that the backend needs, but for `skipped`. With `prove`, only those that keep the outputs.

    With `fit`, the graph is also rewritten so that its values on the samples lie within fp16's range. With `up_to`, it
    ends after the node of that name.
    """
    skipped = [*skipped, *(["fp16_masks"] if job.precision == "fp32" else [])]
    model, interface = graphs.model, _at_size(graphs.model, job.size)
    sizes, outcome = model.samples.sizes(job.size), RepairOutcome(inputs=interface.inputs)
    if route == "torchscript":
        if job.cut:
            raise ToolError("a traced model cannot be cut")
        if model.record.torchscript_error:
            raise ToolError(f"there is no traced model: {model.record.torchscript_error}")
        return Source(route, model.folder / TRACED, interface, sizes, [], workspace, skipped), outcome
    file, outline = graphs.of_route(route).onnx, graphs.outline(route)
    uses_every_input = outline.used_inputs == [port.name for port in interface.inputs]
    may_repair = set(outline.passes).intersection(_passes(job, route, skipped)) or _cuts_decoding(job, skipped)
    if fit or job.size or job.cut or up_to or route == LOWERED or not uses_every_input or may_repair:
        samples = model.samples.few(graphs.steady_samples(job.size), PROOF_SAMPLES) if prove else []
        outcome = repair_graph(graphs, job, route, skipped, samples, workspace, fit, up_to)
        file = outcome.file or file
        interface = Interface(inputs=outcome.inputs, outputs=outcome.outputs or interface.outputs, tail=outcome.tail)
    return Source(
        route, file, interface, sizes, outcome.applied, workspace, skipped, operators=outline.operators
    ), outcome


def repair_graph(
    graphs: Graphs,
    job: ConvertJob,
    route: str,
    skipped: Collection[str],
    samples: Sequence[int],
    workspace: Workspace,
    fit: bool = False,
    up_to: str | None = None,
) -> RepairOutcome:
    """Repairs the route's graph in a child process, and proves the repairs on the samples with these indices."""
    interface = _at_size(graphs.model, job.size)
    request = RepairRequest(
        graph=graphs.of_route(route).onnx.absolute(),
        destination=workspace.scratch / "repaired.onnx",
        passes=_passes(job, route, skipped),
        lowers=route == LOWERED,
        ranges_from=graphs.model.samples.gated(job.size) if fit else [],
        size=job.size,
        cut=job.cut,
        cuts_decoding=_cuts_decoding(job, skipped) and not up_to,
        up_to=up_to,
        inputs=interface.inputs,
        outputs=interface.outputs,
        samples=graphs.model.samples.folder.absolute(),
        indices=list(samples),
        kinds=job.kinds,
    )
    child: Child[Worker] = Child("Repairing the graph", REPAIR_WORKER, workspace)
    with child:
        try:
            return child.remote.repair(request, workspace.threads)
        except ToolError as error:
            if not (problem := error.reason.partition(": cut: ")[2]):
                raise
            raise WrongCut(problem) from None


def _passes(job: ConvertJob, route: str, skipped: Collection[str]) -> list[str]:
    return [name for name in backend_named(job.backend).passes_for(route) if name not in skipped]


def _cuts_decoding(job: ConvertJob, skipped: Collection[str]) -> bool:
    is_needed = job.precision == "int8" and CUT_DECODING in backend_named(job.backend).own_repairs
    return is_needed and not job.cut and CUT_DECODING not in skipped


def _at_size(model: Exported, size: Size | None) -> Interface:
    """The model's ports, with their dynamic dimensions fixed if a size is given."""
    interface = model.record.interface.model_copy(deep=True)
    if size:
        outputs, lists = model.reference[model.samples.gated(size)[0]], model.references({}, size)[0].lists
        for port in interface.inputs:
            port.shape = [size.get(str(length), length) for length in port.shape]
        for port in interface.outputs:
            rows, fixed = lists.axes.get(port.name), outputs[port.name].shape
            port.shape = [f"{port.name}_{axis}" if axis == rows else length for axis, length in enumerate(fixed)]
    return interface


def open_build(backend: Backend, build: Build, folder: Path, arithmetic: str, workspace: Workspace) -> Session:
    """The session that a build brings with it, or else its files, loaded."""
    return build.session or backend.open(backend.model_files(folder), build.interface, arithmetic, workspace)


def open_to_probe(
    backend: Backend, build: Build, folder: Path, arithmetic: str, workspace: Workspace
) -> AbstractContextManager[Session]:
    """As `open_build`, but a build's own session stays open afterwards."""
    return nullcontext(build.session) if build.session else open_build(backend, build, folder, arithmetic, workspace)
