"""Choosing the made-up inputs that ship as a target's test vectors, and running a build on them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from paritygate.pipeline._support.arrays import Arrays, evenly, read_samples, rms, select, write_samples
from paritygate.pipeline._support.errors import ToolError
from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline.backends.onnx.sessions import open_onnx
from paritygate.pipeline.bundle.made_up_inputs import MadeUpInputs
from paritygate.pipeline.gate.sentinels import MASK_BELOW
from paritygate.pipeline.model.exported import ONNX, Exported
from paritygate.pipeline.places.session import Session
from paritygate.pipeline.runtime.streams import run_stream
from paritygate.pipeline.runtime.tensors import with_tail
from paritygate.schemas.params import Size

RECORDING = "made_up.bin"  # in a build's folder: a simulator's outputs, since it cannot be opened again
VECTORS, STREAMS = 4, 2  # for each size
MOST_ROUNDS = 6  # of that many candidates
RESPONSIVE = 0.3  # of how much an output varies between real samples
_NUMBER = ""  # the key of a vector's number in the recording; no output has that name


@dataclass(frozen=True)
class MadeUp:
    """One made-up input with the exported graph's outputs for it. `number` is its seed."""

    size: str | None
    number: int
    inputs: Arrays
    reference: Arrays


def choose_made_up(model: Exported, size: Size | None, workspace: Workspace) -> list[MadeUp]:
    """A few inputs for `size`, or for each size, to which the model responds. All its targets get the same ones."""
    samples, chosen = model.whole, list[MadeUp]()
    count, real = (STREAMS, model.stream_outputs) if model.job.state else (VECTORS, model.reference)
    with open_onnx(model.folder / ONNX, model.record.interface, workspace, optimize=True) as session:
        for one in [size] if size else samples.index.sizes:
            indices, found = samples.gated(one), list[MadeUp]()
            maker = MadeUpInputs(samples.index.inputs, select(samples.stored, indices), model.job.state)
            usual = evenly(select(real, indices), 2 * VECTORS)
            spreads = {name: _spread([outputs[name] for outputs in usual]) for name in usual[0]}
            for start in range(0, MOST_ROUNDS * count, count):
                found += _candidates(session, model, maker, samples.size_name(one), range(start, start + count))
                best = _most_distinct(found, count, spreads)
                if len(best) == count and _responses(best, spreads).min(initial=1) >= RESPONSIVE:
                    break
            chosen += best if len(best) > 1 else []
    return chosen


def _candidates(
    session: Session, model: Exported, maker: MadeUpInputs, size: str | None, numbers: range
) -> Iterator[MadeUp]:
    """Without those that the model cannot take, or for which it gives NaN."""
    for number in numbers:
        with suppress(ToolError):
            outputs = _run(session.run, inputs := maker.make(number), model)
            if not any(np.isnan(one).any() for one in outputs.values()):
                yield MadeUp(size, number, inputs, outputs)


def _spread(arrays: Sequence[np.ndarray]) -> float:
    """How much an output varies, without its masks. Short ones are padded with zeros, so an empty list counts too."""
    table = np.zeros((len(arrays), max(one.size for one in arrays)), np.float32)
    for row, one in zip(table, arrays, strict=True):
        row[: one.size] = np.where(np.isfinite(one) & (one > MASK_BELOW), one, 0).ravel()
    return rms(table - table.mean(0))


def _responses(vectors: Sequence[MadeUp], spreads: dict[str, float]) -> np.ndarray:
    """For each output, how much it varies between those vectors, as a share of that between real samples."""
    return np.array([_spread([one.reference[name] for one in vectors]) / own for name, own in spreads.items() if own])


def _most_distinct(found: list[MadeUp], count: int, spreads: dict[str, float]) -> list[MadeUp]:
    kept = list(found)
    while len(kept) > count:
        without = [kept[:at] + kept[at + 1 :] for at in range(len(kept))]
        kept = max(without, key=lambda others: float(np.minimum(_responses(others, spreads), 1).sum()))
    found[:] = kept
    return kept


def _run(run: Callable[[Arrays], Arrays], inputs: Arrays, model: Exported) -> Arrays:
    return run_stream(run, inputs, model.job.state) if model.job.state else run(inputs)


def run_made_up(session: Session, model: Exported, vectors: Sequence[MadeUp]) -> list[Arrays]:
    """A build's outputs. For single calls they are those of its file, before any tail."""
    interface = session.interface
    session.rebind(interface if model.job.state else interface.model_copy(update={"tail": None}))
    outputs = [_run(session.run, one.inputs, model) for one in vectors]
    session.rebind(interface)
    return outputs


def after_the_tail(outputs: Sequence[Arrays], model: Exported, spec: dict[str, object]) -> list[Arrays]:
    """The model's own outputs, from those of `run_made_up`."""
    return [one if model.job.state else with_tail(spec, one) for one in outputs]


def record_made_up(session: Session, model: Exported, size: Size | None, folder: Path, workspace: Workspace) -> None:
    """Saves a simulator's outputs for the vectors, which spares the gate a second build."""
    with suppress(ToolError):  # the gate then tries itself, and says what went wrong
        vectors = choose_made_up(model, size, workspace)
        outputs = zip(vectors, run_made_up(session, model, vectors), strict=True)
        write_samples(folder / RECORDING, ({**own, _NUMBER: np.array(one.number)} for one, own in outputs))


def recorded_made_up(folder: Path, vectors: Sequence[MadeUp]) -> list[Arrays] | None:
    """What `record_made_up` has saved for those vectors, if it has."""
    outputs = list(read_samples(folder / RECORDING)) if (folder / RECORDING).exists() else []
    return outputs if [int(one.pop(_NUMBER)) for one in outputs] == [one.number for one in vectors] else None
