"""The gated samples on which a bundle's C++ is checked: each with its own photo, and with the target's outputs."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np

from paritygate.pipeline._support.arrays import Array, Arrays, evenly
from paritygate.pipeline._support.errors import UserError
from paritygate.pipeline.backends.onnx.sessions import open_onnx
from paritygate.pipeline.convert.built import Built
from paritygate.pipeline.data.decode import read_image
from paritygate.pipeline.evaluate.trials import Trial
from paritygate.pipeline.judge.bundling.cpp_steps import Case
from paritygate.pipeline.model.exported import Exported
from paritygate.pipeline.runtime.streams import run_stream
from paritygate.pipeline.runtime.tensors import to_tensor, with_tail
from paritygate.schemas.bundle import Bundle

MOST_SAMPLES = 16
MOST_VALUES = 60_000_000  # of their photos; an output's value counts as 30, since it is printed and read again
MOST_STEPS = 8  # of a stream


def cases_for(built: Built, bundle: Bundle, gated: Trial) -> Iterator[Case]:
    """Samples of different sizes come first. A model that takes photos also gets one as a tensor."""
    model, spent = built.graphs.model, 0
    samples = model.whole if bundle.state else model.samples
    entries, position = samples.index.entries, {index: at for at, index in enumerate(gated.indices)}
    by_size = {(entries[at].size, *(one.photo for one in entries[at].members[:1])): at for at in gated.indices}
    chosen = dict.fromkeys([*evenly(list(by_size.values()), MOST_SAMPLES), *evenly(gated.indices, MOST_SAMPLES)])
    with ExitStack() as held:
        run_file = _file_runner(built, held) if bundle.tail else None
        for count, index in enumerate(list(chosen)[:MOST_SAMPLES]):
            if count > 1 and spent > MOST_VALUES:
                return
            stored = {
                name: one[:MOST_STEPS] if bundle.state and name not in bundle.state else one
                for name, one in samples.stored[index].items()
            }
            replayed = _replayed(stored, gated.outputs[position[index]], bundle, run_file)
            ports = [port for port in bundle.inputs if port.name not in bundle.state]
            given = {port.name: stored[port.name] for port in ports}
            images = [port for port in samples.index.inputs if port.pixels and port.name in given]
            if count == 0 and images and not bundle.state:
                yield Case(
                    given | {port.name: to_tensor(given[port.name], port.model_dump()) for port in images}, replayed
                )
            if not bundle.state and all(given[port.name].dtype == np.uint8 for port in images):
                given |= {port.name: _photo(model, index, port.name) for port in images}
            spent += sum(one.size for one in given.values()) + 30 * sum(one.size for one in replayed[0].values())
            yield Case(given, replayed)


def _photo(model: Exported, index: int, name: str) -> Array:
    """The photo at its own size or, if the sample has no file that can be read, its stored pixels."""
    with suppress(UserError, KeyError):
        return np.asarray(read_image(Path(model.samples.index.entries[index].files[name][0])))
    return model.samples.stored[index][name][0]


def _file_runner(built: Built, held: ExitStack) -> Callable[[Arrays], Arrays]:
    """What gives the outputs in front of the tail. A simulator's build is gone, so its ONNX graph stands in."""
    if built.converted.backend.runs_on_cpu:
        session = held.enter_context(built.network().on_host())
    else:
        source = built.source()
        session = held.enter_context(open_onnx(source.file, source.interface, built.workspace, optimize=True))
    session.rebind(session.interface.model_copy(update={"tail": None}))
    return session.run


def _replayed(
    inputs: Arrays, outputs: Arrays, bundle: Bundle, run_file: Callable[[Arrays], Arrays] | None
) -> list[Arrays]:
    """The outputs of the model's file for each call. With no tail, they are the gated `outputs`."""
    if not run_file:
        steps = range(min(MOST_STEPS, *map(len, outputs.values()))) if bundle.state else ()
        return [{name: np.asarray(one[step]) for name, one in outputs.items()} for step in steps] or [outputs]
    calls, spec = list[Arrays](), {"tail": bundle.tail and bundle.tail.model_dump()}

    def call(own: Arrays) -> Arrays:
        calls.append(run_file(own))
        return with_tail(spec, calls[-1])

    run_stream(call, inputs, bundle.state) if bundle.state else call(inputs)
    return calls
