"""Preparing the file that a converter is given on each route: an ONNX graph with its repairs, or traced TorchScript."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path

from paritygate.pipeline._support.errors import ToolError, some
from paritygate.pipeline._support.process.child import Child
from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline.backends.base import Source
from paritygate.pipeline.workflows.results import TRACED, Exported, Graphs
from paritygate.schemas.jobs import ConvertJob
from paritygate.schemas.params import Size
from paritygate.schemas.ports import Interface
from paritygate.schemas.records import RepairOutcome, RepairRequest

REPAIR_WORKER = "paritygate.pipeline.passes.worker"
PROOF_SAMPLES = 32  # per size; should the gate fail on another sample, the diagnosis tests the repairs on that one


def prepare_source(
    graphs: Graphs,
    job: ConvertJob,
    route: str,
    skipped: Collection[str],
    workspace: Workspace,
    prove: bool = True,
    fit: bool = False,
) -> tuple[Source, RepairOutcome]:
    """Makes the repairs that the backend needs, but for `skipped`. With `prove`, only those that keep the outputs.

    With `fit`, the graph is also rewritten so that its values on the samples lie within fp16's range.
    """
    skipped = [*skipped, *(["fp16_masks"] if job.precision == "fp32" else [])]
    model, interface = graphs.model, _at_size(graphs.model, job.size)
    sizes, outcome = [job.size] if job.size else model.samples.index.sizes, RepairOutcome(inputs=interface.inputs)
    if route == "torchscript":
        if model.record.torchscript_error:
            raise ToolError(f"there is no traced model: {model.record.torchscript_error}")
        return Source(route, model.folder / TRACED, interface, sizes, [], workspace, skipped), outcome
    file, outline = graphs.of_route(route).onnx, graphs.outline(route)
    uses_every_input = outline.used_inputs == [port.name for port in interface.inputs]
    if fit or job.size or not uses_every_input or set(outline.repairs.get(job.backend, ())) - set(skipped):
        samples = model.samples.few(model.samples.gated(job.size), PROOF_SAMPLES) if prove else []
        outcome = repair_graph(graphs, job, route, skipped, samples, workspace, fit)
        file, interface.inputs = outcome.file or file, outcome.inputs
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
) -> RepairOutcome:
    """Repairs the route's graph in a child process, and proves the repairs on the samples with these indices."""
    request = RepairRequest(
        graph=graphs.of_route(route).onnx.absolute(),
        destination=workspace.scratch / "repaired.onnx",
        backend=job.backend,
        skipped=list(skipped),
        ranges_from=graphs.model.samples.gated(job.size) if fit else [],
        size=job.size,
        inputs=_at_size(graphs.model, job.size).inputs,
        samples=graphs.model.samples.folder.absolute(),
        indices=list(samples),
        kinds=job.detections,
    )
    with Child("Repairing the graph", REPAIR_WORKER, workspace) as child:
        return child.call("repair", request, workspace.threads)


def _at_size(model: Exported, size: Size | None) -> Interface:
    """The model's ports, with their dynamic dimensions fixed if a size is given."""
    interface = model.record.interface.model_copy(deep=True)
    if size:
        outputs = model.reference[model.samples.gated(size)[0]]
        for port in interface.inputs:
            port.shape = [size.get(str(length), length) for length in port.shape]
        for port in interface.outputs:
            port.shape = list(outputs[port.name].shape)
    return interface


def name_nodes(file: Path, operators: list[str]) -> str:
    """A phrase that names each operator with its nodes. A converter may spell it its own way, as in `torch.cumsum`."""
    from paritygate.pipeline.passes.graphs import load_graph

    graph = load_graph(file).graph
    described = []
    for operator in operators:
        plain = re.split(r"[.:]", operator)[-1].replace("_", "").lower()
        names = [str(node.name) for node in graph if node.op_type.lower() == plain]
        described.append(f"{operator} (node {some(names, 2)})" if names else operator)
    return f"no support for {some(described)}"
