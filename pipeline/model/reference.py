"""Running the reference: PyTorch's model, or the ONNX file that is the checkpoint. Its outputs are stored once."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from paritygate.pipeline._support.arrays import Arrays, evenly, rms, write_samples
from paritygate.pipeline._support.errors import UserError, choose_from, explaining, some
from paritygate.pipeline._support.files import write_json
from paritygate.pipeline._support.process.child import Child
from paritygate.pipeline._support.process.workspace import MAX_THREADS, Workspace, cores
from paritygate.pipeline._support.progress import counted, working
from paritygate.pipeline._support.user_code.loading import user_child
from paritygate.pipeline.backends.onnx.sessions import open_onnx
from paritygate.pipeline.data.samples import Samples
from paritygate.pipeline.data.streams import step_index
from paritygate.pipeline.gate.sentinels import MASK_BELOW
from paritygate.pipeline.model.checkpoints.forms import form_of
from paritygate.pipeline.model.exported import ONNX, REFERENCE, STEPS, STREAMS, Exported
from paritygate.pipeline.model.exporters.warming import TORCH_WORKER
from paritygate.pipeline.model.float_form import FLOAT_FORM
from paritygate.pipeline.model.noise import noise_for_onnx, noise_for_torch
from paritygate.pipeline.model.processor_check import require_same_as_processor
from paritygate.pipeline.places.session import Session
from paritygate.pipeline.runtime.streams import as_state, run_stream
from paritygate.schemas.jobs import ExportJob
from paritygate.schemas.ports import Interface, Port

if TYPE_CHECKING:
    from paritygate.pipeline.model.exporters.worker import Worker

REPEAT_TOLERANCE = 1e-5
# The last bits of torch's results depend on the thread count, and they end up in the release.
_REFERENCE_THREADS = min(cores(), MAX_THREADS)


def open_torch(job: ExportJob, inputs: list[Port], workspace: Workspace) -> "Session[Worker]":
    """Loads the job's model in a child process, as a session that runs PyTorch."""
    child: Child[Worker] = user_child("PyTorch", TORCH_WORKER, workspace, job.env)
    with Session.starting(child):
        child.remote.load(job, inputs, _REFERENCE_THREADS)
    return Session(child, Interface(inputs=inputs, outputs=[]), "cpu", {})


def open_reference(model: Exported, workspace: Workspace) -> Session:
    """The reference of a model that has been exported."""
    if model.record.form == "onnx":
        return open_onnx(model.folder / ONNX, model.record.interface, workspace)
    return open_torch(model.job, model.record.interface.inputs, workspace)


def open_source(job: ExportJob, samples: Samples, folder: Path, workspace: Workspace) -> Session[Any]:
    """The reference of a model that is yet to be exported. An ONNX file is copied into `folder`, as is any noise."""
    if form_of(Path(job.checkpoint)) != "onnx":
        with working("Loading the model"):
            session = open_torch(job, samples.index.inputs, workspace)
        with Session.starting(session.child):
            require_same_as_processor(job, samples, lambda: session.child)
            if job.noise_inputs:
                noise_for_torch(job, session, samples, folder)
        return session
    session = open_checkpoint(job, samples.index.inputs, folder / ONNX, workspace)
    if not job.noise_inputs:
        return session
    session.close()
    outputs = [port.model_copy(update={"runtime_name": port.name}) for port in session.interface.outputs]
    inputs = noise_for_onnx(job, samples, folder, workspace)
    return open_onnx(folder / ONNX, Interface(inputs=inputs, outputs=outputs), workspace)


def open_checkpoint(job: ExportJob, ports: list[Port], copy: Path, workspace: Workspace) -> Session[Any]:
    """The job's ONNX file as it is, or its float form. A `copy` of it gets the user's names."""
    from paritygate.pipeline.model.exporters.onnx_source import adopt_onnx

    interface, form = adopt_onnx(job, ports, copy, in_float := workspace.scratch / f"{copy.stem}.float.onnx")
    if form:
        write_json(copy.with_name(FLOAT_FORM), form)
    with explaining(
        f"{job.checkpoint} does not load", "Export it again, in opset 17 and with ONNX's own operators only."
    ):
        return open_onnx(in_float if form else Path(job.checkpoint), interface, workspace)


def record_reference(session: Session, model: Exported) -> tuple[Interface, str | None]:
    """Writes the outputs into the model's folder. Returns its ports, and how a second run differed, if it did."""
    if model.job.state:
        _record_streams(session, model)
    samples = model.samples
    everything = range(len(samples.stored))
    outputs = session.run_all(samples.stored, everything, "Running the reference")
    fix = "Check that the model takes each sample's size and token ids, and that it has the memory."
    with explaining(f"{model.job.checkpoint} fails on one of the samples", fix):
        ports = output_ports(reference := write_samples(model.folder / REFERENCE, outputs))
    if clash := [port.name for port in ports if port.name in samples.stored[0]]:
        raise UserError(
            f"An input and an output are both named {some(clash)}. Give the input another name under `inputs`."
        )
    differences = (difference(reference[index], session.run(samples.stored[index])) for index in evenly(everything, 2))
    return Interface(inputs=samples.index.inputs, outputs=ports), next(filter(None, differences), None)


def output_ports(outputs: Sequence[Arrays]) -> list[Port]:
    """With a name for each axis whose length varies."""
    shapes, ports = [{name: array.shape for name, array in sample.items()} for sample in outputs], []
    for name, first in outputs[0].items():
        lengths = enumerate(zip(*(one[name] for one in shapes), strict=False))
        shape: list[int | str] = [seen[0] if len(set(seen)) == 1 else f"{name}_{axis}" for axis, seen in lengths]
        ports.append(Port(name=name, runtime_name=name, shape=shape, dtype=first.dtype.name))
    return ports


def difference(first: Arrays, second: Arrays, tolerance: float = REPEAT_TOLERANCE) -> str | None:
    """How the second of two runs differs, if by more than that share of an output's size."""
    for name, array in first.items():
        if array.shape != second[name].shape:
            return f'a second run changed the shape of output "{name}"'
        # Without any mask of -1e9, which would hide every change in the values beside it.
        one, other = (np.where(np.isfinite(x) & (x > MASK_BELOW), x, 0.0) for x in (array, second[name]))
        change = rms(one - other) / (rms(one) or 1)
        if change > tolerance:
            return f'a second run changed output "{name}" by {change:.2g} of its size'
    return None


def _record_streams(session: Session, model: Exported) -> None:
    """Runs each stream on the reference's own state, and keeps some of its steps as samples."""
    streams, state = model.whole, model.job.state

    def run(index: int) -> Arrays:
        step = partial(_checked_step, session, model.job, streams.labels[index], {})
        return run_stream(step, streams.stored[index], state)

    indices = counted(range(len(streams.stored)), "Running the streams")
    outputs, index = write_samples(model.folder / STREAMS, map(run, indices)), step_index(streams.index)

    def steps() -> Iterator[Arrays]:
        origins = (entry.origin for entry in index.entries if entry.origin)
        for number, own in itertools.groupby(origins, lambda origin: origin[0]):
            fed = with_states(streams.stored[number], outputs[number], state)
            yield from ({name: values[step] for name, values in fed.items()} for _, step in own)

    Samples.write(model.folder / STEPS, steps(), index)


def with_states(stream: Arrays, outputs: Arrays, state: Mapping[str, str]) -> Arrays:
    """The stream with those states as inputs like any other: at each step, what `outputs` fed to it."""
    return stream | {
        name: np.stack([stream[name], *(as_state(one, stream[name]) for one in outputs[output][:-1])])
        for name, output in state.items()
    }


def _checked_step(session: Session, job: ExportJob, label: str, shapes: dict[str, object], inputs: Arrays) -> Arrays:
    outputs = session.run(inputs)
    for name, output in job.state.items():
        key = f"models.{job.model}.state.{name}"
        if output not in outputs:
            raise UserError(f"{key}: the model has no output `{output}`. {choose_from(output, outputs)}")
        if outputs[output].squeeze().shape != inputs[name].squeeze().shape:
            raise UserError(
                f'{key}: output "{output}" has shape {list(outputs[output].shape)}, and the input has '
                f"{list(inputs[name].shape)}. Pair each input with its own output. A state that grows needs `join`."
            )
    for name, array in outputs.items():
        if shapes.setdefault(name, array.shape) != array.shape:
            raise UserError(f'Output "{name}" changes its shape along {label}. With `state`, pad it to a fixed one.')
    return outputs
