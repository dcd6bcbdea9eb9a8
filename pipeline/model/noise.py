"""A model's random draws: naming them, turning them into inputs, and drawing seeded noise for each sample."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from paritygate.pipeline._support.arrays import Arrays
from paritygate.pipeline._support.errors import UserError, some
from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline._support.progress import counted
from paritygate.pipeline.backends.onnx.sessions import open_onnx
from paritygate.pipeline.data.ports import input_port
from paritygate.pipeline.data.samples import Samples
from paritygate.pipeline.model.exported import ONNX, WHOLE, Exported
from paritygate.pipeline.passes.node_names import module_of
from paritygate.pipeline.places.session import Session
from paritygate.schemas.jobs import ExportJob
from paritygate.schemas.params import Input
from paritygate.schemas.ports import Interface, Port
from paritygate.schemas.verdict import Cause

if TYPE_CHECKING:
    from paritygate.pipeline.model.exporters.worker import Worker

ROOM = 4  # times the largest draw that the samples make, where its shape varies
Draws = Sequence[tuple[str, tuple[int, ...]]]


def unrepeatable_cause(model: Exported) -> Cause:
    """Why a second run of the reference gave other outputs."""
    record = model.record
    if model.job.join:
        fix = "Draw its noise from numpy's or Python's global generator, which is seeded for each sample, or seed your "
        fix += "own inside the function. Keep no state from one sample to the next."
        return Cause(kind="random", message=f"The parts repeat, but `join` does not: {record.unrepeatable}.", fix=fix)
    said, drawing = f"The reference does not repeat: {record.unrepeatable}.", record.random_nodes
    if not drawing:
        fix = "Call model.eval() before tracing or saving it, and pass training=self.training to F.dropout."
        return Cause(kind="train_mode", message=f"{said} Dropout or BatchNorm is in train mode.", fix=fix)
    fix = "Set `noise_inputs: true` on the model. Each draw becomes an input, and both sides get the same noise."
    if any(port.noise for port in record.interface.inputs) or "Multinomial" in drawing.values():
        fix = "Return the probabilities and draw in the application, or pass the model its noise as an argument."
    elif record.form == "torchscript" or model.is_part:
        fix = "Pass the model its noise as an argument, so that both sides get the same."
    named, first = some([f"{node} ({operator})" for node, operator in drawing.items()]), next(iter(drawing))
    message = f"{said} It draws random numbers in {named}."
    return Cause(kind="random", message=message, fix=fix, node=first, module=module_of(first))


def noise_for_torch(job: ExportJob, session: "Session[Worker]", samples: Samples, folder: Path) -> None:
    """Writes the samples with their noise into `folder`, and makes the session take it."""
    ports = _ports(job, samples, [session.remote.draws(call) for call in _calls(job, samples)])
    session.rebind(Interface(inputs=_store(samples, ports, folder), outputs=[]))


def noise_for_onnx(job: ExportJob, samples: Samples, folder: Path, workspace: Workspace) -> list[Port]:
    """The same for the graph in `folder`, which is rewritten. Returns all its inputs."""
    from paritygate.pipeline.passes.graphs import load_graph, save_graph
    from paritygate.pipeline.passes.randomness import feed_draws, plain_draws

    draws = plain_draws(tapped := load_graph(folder / ONNX))
    names = [str(node.outputs[0].name) for node, _ in draws]
    tapped.graph.outputs.extend(node.outputs[0] for node, _ in draws if not node.outputs[0].is_graph_output())
    save_graph(tapped, path := workspace.scratch / "draws.onnx")
    taps = [Port(name=name, runtime_name=name, shape=[], dtype="float32") for name in names]
    with open_onnx(path, Interface(inputs=samples.index.inputs, outputs=taps), workspace) as session:
        shapes = [[one.shape for one in session.run(call).values()] for call in _calls(job, samples)]
    ports = _ports(job, samples, [list(zip((kind for _, kind in draws), one, strict=True)) for one in shapes])
    save_graph(feed_draws(load_graph(folder / ONNX), ports, shapes[0]), folder / ONNX)
    return _store(samples, ports, folder)


def _calls(job: ExportJob, samples: Samples) -> Iterator[Arrays]:
    """Each sample, or each stream's first step."""
    for sample in counted(samples.stored, "Finding the random draws"):
        yield {name: one[0] if job.state and name not in job.state else one for name, one in sample.items()}


def _ports(job: ExportJob, samples: Samples, by_sample: Sequence[Draws]) -> list[Port]:
    key, kinds = f"models.{job.model}.noise_inputs", {tuple(kind for kind, _ in draws) for draws in by_sample}
    if len(kinds) > 1:
        raise UserError(f"{key}: the model makes other random draws on some samples. Pass it its noise as an argument.")
    if not by_sample[0]:
        raise UserError(
            f"{key}: the model makes no normal or uniform draw that can be replaced, and none in TorchScript can. "
            "Remove the key, or pass the model its noise as an argument."
        )
    is_dynamic, ports = any(samples.index.sizes) or bool(samples.index.own_sizes), []
    for number, draws in enumerate(zip(*by_sample, strict=True)):
        shapes = [shape for _, shape in draws]
        is_fixed = len(set(shapes)) == 1 and shapes[0] and not is_dynamic
        shape = list(shapes[0]) if is_fixed else [1, ROOM * max(1, *map(math.prod, shapes))]
        ports.append(input_port(f"noise_{number}", Input(shape=shape)).model_copy(update={"noise": draws[0][0]}))
    return ports


def _store(samples: Samples, ports: list[Port], folder: Path) -> list[Port]:
    index = samples.index.model_copy(update={"inputs": samples.index.inputs + ports})

    def with_noise(number: int) -> Arrays:
        seeded, steps = np.random.default_rng(number), [count] if (count := index.entries[number].steps) else []
        drawn = {port.name: getattr(seeded, str(port.noise))(size=steps + port.shape) for port in ports}
        return samples.stored[number] | {name: noise.astype(np.float32) for name, noise in drawn.items()}

    Samples.write(folder / WHOLE, map(with_noise, range(len(index.entries))), index)
    return index.inputs
