"""Exporting a model: first the reference's outputs, before any exporter has touched it, then the graphs."""

import functools
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from paritygate.pipeline._support.arrays import Arrays, rms, write_samples
from paritygate.pipeline._support.errors import ToolError, some
from paritygate.pipeline._support.files import write_json
from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline._support.progress import announced, working
from paritygate.pipeline._support.user_code.watching import Reads
from paritygate.pipeline.backends.onnx.sessions import open_onnx
from paritygate.pipeline.convert.exporter_search import ExporterSearch
from paritygate.pipeline.convert.warming import warm_backends, warm_onnx_tools
from paritygate.pipeline.data.samples import Samples
from paritygate.pipeline.model.checkpoints.forms import form_of
from paritygate.pipeline.model.exported import LEADS, ONNX, RECORD, Exported
from paritygate.pipeline.model.original import record_original
from paritygate.pipeline.model.parts.recording import record_join
from paritygate.pipeline.model.reference import open_source, open_torch, record_reference
from paritygate.pipeline.places.session import Session
from paritygate.pipeline.probes.contract import id_ranges
from paritygate.pipeline.probes.export import ExportProbes
from paritygate.schemas.jobs import ExportJob
from paritygate.schemas.params import Export
from paritygate.schemas.ports import Interface
from paritygate.schemas.probes import Probed
from paritygate.schemas.records import ExportRecord

if TYPE_CHECKING:
    from paritygate.pipeline.backends.onnx.worker import Worker as OnnxWorker


def export_model(
    job: ExportJob, samples: Samples, folder: Path, workspace: Workspace, backends: Iterable[str] = ()
) -> tuple[Exported, Reads | None]:
    """Writes the reference's outputs and each network's graphs into `folder`.

    Returns them, and what the model's code has read. The converters of `backends` are warmed up meanwhile.
    """
    warm_onnx_tools()
    model, reads = Exported(job, samples, folder.absolute()), list[Reads | None]()
    if job.join:
        record, of_join = record_join(model, workspace)
        write_json(folder / RECORD, record)
        reads.append(of_join)
    for name in announced(job.networks):
        own = Exported(job.part(name), model.part(name).whole, model.part(name).folder)
        reads.append(_export_network(own, workspace.inside(name), backends))
    found = list(filter(None, reads))
    return Exported(job, samples, folder), functools.reduce(Reads.joined, found) if found else None


def _export_network(model: Exported, workspace: Workspace, backends: Iterable[str]) -> Reads | None:
    job, samples, folder = model.job, model.given, model.folder
    form, reads = form_of(Path(job.checkpoint)), None
    with open_source(job, samples, model.folder, workspace) as session:
        interface, unrepeatable = record_reference(session, model)
        record_original(session, model, workspace)
        warm_backends(backends, workspace.tools)  # only now, since the reference has needed every core
        record = ExportRecord(
            form=form,
            interface=interface,
            torchscript_error="the checkpoint is an ONNX file",
            unrepeatable=unrepeatable,
        )
        if form != "onnx" and (learning := session.remote.changed_statistics()):
            record.unrepeatable = f"running it changed {some(learning, 2)}"
        with ExportProbes(model, session, form != "onnx", workspace) as probes:
            interface.outputs, record.probed = probes.with_dynamic_axes(interface.outputs), Probed(domain=probes.domain)
            if form != "onnx":
                with working("Exporting to ONNX"):
                    ExporterSearch(session.remote, model, record, probes, workspace).run()
                reads = session.remote.reads()
    if _describe_graph(model, record):
        _record_leads(model, record.interface, workspace)
    write_json(folder / RECORD, record)
    return reads


def _describe_graph(model: Exported, record: ExportRecord) -> bool:
    """Fills in what the graph shows. Returns whether any output is decided from scores, as an argmax is."""
    import onnx_ir as ir

    from paritygate.pipeline.backends.onnx.leads import deciding_nodes
    from paritygate.pipeline.passes.graphs import leads_to_a_layer, nodes
    from paritygate.pipeline.passes.randomness import random_nodes

    graph = ir.load(model.folder / ONNX, format="protobuf")
    record.opset, record.picks_rows = graph.opset_imports.get("", 0), any(map(leads_to_a_layer, nodes(graph, "TopK")))
    record.random_nodes = {str(node.name): node.op_type for node in random_nodes(graph)}
    record.id_ranges = id_ranges(graph, model)
    return bool(deciding_nodes(graph))


def _record_leads(model: Exported, interface: Interface, workspace: Workspace) -> None:
    """Stores how far each decided value is from a tie, on a scale that all samples share."""
    raw, scales = workspace.scratch / LEADS, dict[str, list[float]]()

    def measured(session: "Session[OnnxWorker]") -> Iterator[Arrays]:
        for sample, outputs in zip(model.samples.stored, model.reference, strict=True):
            found = session.remote.leads(sample)
            fitting = {name: one for name, one in found.items() if one[0].size == outputs[name].size}
            for name, (_, scale) in fitting.items():
                scales.setdefault(name, []).append(scale)
            yield {name: leads.reshape(outputs[name].shape) for name, (leads, _) in fitting.items()}

    # Of a graph that does not run, its gate says why.
    with suppress(ToolError), open_onnx(model.folder / ONNX, interface, workspace) as session:
        samples = write_samples(raw, measured(session))
        units = {name: rms(np.array(own)) or 1.0 for name, own in scales.items()}
        write_samples(model.folder / LEADS, ({name: one[name] / units[name] for name in one} for one in samples))


def source_line(model: Exported, node: str, workspace: Workspace) -> str | None:
    """The file and line of the model's code that made a node of its graph. It exports the model again to find out."""
    record = model.record
    if record.form == "onnx":
        return None
    settings = Export.model_validate({"exporter": record.exporter, "opset": record.opset})
    with open_torch(model.job, record.interface.inputs, workspace) as session:
        return session.remote.line_of(node, model.example, record.interface, settings, workspace.scratch)
