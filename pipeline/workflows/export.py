"""Exporting a model: first the reference's outputs, before any exporter has touched it, then the graphs."""

import shutil
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

from paritygate.pipeline._support.arrays import Arrays, evenly, read_samples, rms, write_samples
from paritygate.pipeline._support.errors import ToolError, UserError, some
from paritygate.pipeline._support.files import write_json
from paritygate.pipeline._support.process.workspace import MAX_THREADS, Workspace, cores
from paritygate.pipeline._support.progress import say, working
from paritygate.pipeline._support.user_code.loading import user_child
from paritygate.pipeline._support.user_code.watching import Reads
from paritygate.pipeline.backends.onnx.sessions import open_onnx
from paritygate.pipeline.data.samples import Samples
from paritygate.pipeline.devices.session import Session
from paritygate.pipeline.frontends.checkpoints.forms import form_of
from paritygate.pipeline.frontends.export.warming import TORCH_WORKER
from paritygate.pipeline.gate.sentinels import MASK_BELOW
from paritygate.pipeline.workflows.results import ONNX, RECORD, REFERENCE, TRACED, Exported
from paritygate.pipeline.workflows.warming import warm_backends, warm_onnx_tools
from paritygate.schemas.jobs import ExportJob
from paritygate.schemas.params import Export
from paritygate.schemas.ports import Interface, Port
from paritygate.schemas.records import ExportRecord

REPEAT_TOLERANCE = 1e-5
EXPORTER_CHECK_SAMPLES, EXPORTER_TOLERANCE = 4, 1e-3  # per size; and the relative error at which another is tried
# The last bits of torch's results depend on the thread count, and they end up in the release.
_REFERENCE_THREADS = min(cores(), MAX_THREADS)


def open_torch(job: ExportJob, inputs: list[Port], workspace: Workspace) -> Session:
    """Loads the job's model in a child process, as a session that runs PyTorch."""
    child = user_child("PyTorch", TORCH_WORKER, workspace, job.env)
    with Session.starting(child):
        child.call("load", job, inputs, _REFERENCE_THREADS)
    return Session(child, Interface(inputs=inputs, outputs=[]), "cpu", {})


def export_model(
    job: ExportJob, samples: Samples, folder: Path, workspace: Workspace, backends: Iterable[str] = ()
) -> tuple[Exported, Reads | None]:
    """Writes the reference's outputs and the graphs into `folder`. Returns them, and what the model's code has read.

    The converters of `backends` are warmed up meanwhile.
    """
    warm_later_steps = partial(warm_backends, backends, workspace.tools)
    warm_onnx_tools()
    if form_of(Path(job.checkpoint)) == "onnx":
        warm_later_steps()
        record, reads = _from_onnx(job, samples, folder, workspace), None
    else:
        record, reads = _from_torch(job, samples, folder.absolute(), workspace, warm_later_steps)
    write_json(folder / RECORD, record)
    return Exported(job, samples, folder), reads


def _from_torch(
    job: ExportJob, samples: Samples, folder: Path, workspace: Workspace, after_reference: Callable[[], None]
) -> tuple[ExportRecord, Reads]:
    with working("Loading the model"):
        session = open_torch(job, samples.index.inputs, workspace)
    with session:
        interface, unrepeatable = _record_reference(session, samples, folder)
        after_reference()  # which has needed every core
        if learning := session.child.call("changed_statistics"):
            unrepeatable = f"running it changed {some(learning, 2)}"
        example = samples.stored[0]
        with working("Exporting to ONNX"):
            export = partial(session.child.call, "export", example, interface)
            exporter, opset = export(job.export, workspace.scratch, folder / ONNX)
            tried = [exporter]
            is_right = partial(_is_right, interface, samples, read_samples(folder / REFERENCE), workspace)
            if job.export.exporter == "auto" and exporter != "dynamo" and not (unrepeatable or is_right(folder / ONNX)):
                tried.append("dynamo")
                with suppress(ToolError):  # the gate then explains the first graph
                    other = workspace.scratch / "other.onnx"
                    used = export(job.export.model_copy(update={"exporter": "dynamo"}), workspace.scratch, other)
                    if is_right(other):
                        say("  The TorchScript exporter's graph is wrong, so the dynamo exporter's is used")
                        exporter, opset = used
                        shutil.move(other, folder / ONNX)
            torchscript_error = session.child.call("save_traced", example, folder / TRACED)
        reads = session.child.call("reads")
    record = ExportRecord(
        form=form_of(Path(job.checkpoint)),
        exporter=exporter,
        opset=opset,
        interface=interface,
        torchscript_error=torchscript_error,
        unrepeatable=unrepeatable,
        exporters_tried=tried,
    )
    return record, reads


def _is_right(
    interface: Interface, samples: Samples, reference: Sequence[Arrays], workspace: Workspace, graph: Path
) -> bool:
    """Whether the graph runs, and is close to the reference on a few samples. Its gate then runs them all."""
    indices = samples.few(samples.gated(), EXPORTER_CHECK_SAMPLES)
    try:
        with open_onnx(graph, interface, workspace) as session:
            outputs = [session.run(samples.stored[index]) for index in indices]
    except ToolError:
        return False
    return not any(
        _difference(reference[at], one, EXPORTER_TOLERANCE) for at, one in zip(indices, outputs, strict=True)
    )


def source_line(model: Exported, node: str, workspace: Workspace) -> str | None:
    """The file and line of the model's code that made a node of its graph. It exports the model again to find out."""
    record = model.record
    if record.form == "onnx":
        return None
    settings = Export.model_validate({"exporter": record.exporter, "opset": record.opset})
    with open_torch(model.job, record.interface.inputs, workspace) as session:
        return session.child.call(
            "line_of", node, model.samples.stored[0], record.interface, settings, workspace.scratch
        )


def _from_onnx(job: ExportJob, samples: Samples, folder: Path, workspace: Workspace) -> ExportRecord:
    from paritygate.pipeline.frontends.export.onnx_source import adopt_onnx

    original, opset = adopt_onnx(job, samples.index.inputs, folder / ONNX)
    inputs = [port.model_copy(update={"runtime_name": original.pop(port.name)}) for port in samples.index.inputs]
    outputs = [Port(name=name, runtime_name=own, shape=[], dtype="float32") for name, own in original.items()]
    with open_onnx(Path(job.checkpoint), Interface(inputs=inputs, outputs=outputs), workspace) as session:
        interface, unrepeatable = _record_reference(session, samples, folder)
    return ExportRecord(
        form="onnx",
        exporter="none",
        opset=opset,
        interface=interface,
        torchscript_error="the checkpoint is an ONNX file",
        unrepeatable=unrepeatable,
    )


def _record_reference(session: Session, samples: Samples, folder: Path) -> tuple[Interface, str | None]:
    everything = range(len(samples.stored))
    reference = write_samples(folder / REFERENCE, session.run_all(samples.stored, everything, "Running the reference"))
    shapes = [{name: array.shape for name, array in sample.items()} for sample in reference]
    outputs = [
        _output_port(name, [one[name] for one in shapes], first.dtype.name) for name, first in reference[0].items()
    ]
    if clash := [port.name for port in outputs if port.name in samples.stored[0]]:
        raise UserError(
            f"An input and an output are both named {some(clash)}. Give the input another name under `inputs`."
        )
    differences = (_difference(reference[index], session.run(samples.stored[index])) for index in evenly(everything, 2))
    return Interface(inputs=samples.index.inputs, outputs=outputs), next(filter(None, differences), None)


def _output_port(name: str, shapes: Sequence[tuple[int, ...]], dtype: str) -> Port:
    lengths = enumerate(zip(*shapes, strict=False))
    shape: list[int | str] = [seen[0] if len(set(seen)) == 1 else f"{name}_{axis}" for axis, seen in lengths]
    return Port(name=name, runtime_name=name, shape=shape, dtype=dtype)


def _difference(first: Arrays, second: Arrays, tolerance: float = REPEAT_TOLERANCE) -> str | None:
    for name, array in first.items():
        if array.shape != second[name].shape:
            return f'a second run changed the shape of output "{name}"'
        # Without any mask of -1e9, which would hide every change in the values beside it.
        one, other = (np.where(np.isfinite(x) & (x > MASK_BELOW), x, 0.0) for x in (array, second[name]))
        change = rms(one - other) / (rms(one) or 1)
        if change > tolerance:
            return f'a second run changed output "{name}" by {change:.2g} of its size'
    return None
