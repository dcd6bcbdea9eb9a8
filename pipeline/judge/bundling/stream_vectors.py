"""Choosing the user's streams that ship with `test_vectors: true`."""

from collections.abc import Iterator

from paritygate.pipeline._support.arrays import Arrays, evenly
from paritygate.pipeline.bundle.vectors import Example
from paritygate.pipeline.evaluate.trials import Trial
from paritygate.pipeline.gate.streams import streams_alone
from paritygate.pipeline.model.exported import Exported
from paritygate.schemas.jobs import GateJob

STREAMS, DRAWS = 2, 4  # for each size
MOST_STEPS, FEWEST_STEPS, MOST_BYTES = 1000, 8, 2**21  # of each


def choose_streams(job: GateJob, model: Exported, gated: Trial) -> tuple[list[Example], bool]:
    """The beginnings of a few streams, and whether they pass on their own. If not, they expect the target's outputs."""
    streams, vectors, can_be_judged = model.whole, list[Example](), True
    for size in streams.index.sizes:
        places = [
            at
            for at, index in enumerate(gated.indices)
            if streams.index.sizes[streams.index.entries[index].size] == size
        ]
        name = streams.size_name(size)
        for draw in _draws(places):
            inputs, expected, got = zip(
                *(_beginning(model, gated.indices[at], gated.outputs[at]) for at in draw), strict=True
            )
            numbers = range(len(draw))
            alone = streams_alone(expected, numbers, [""] * len(draw), model.job.state, job.kinds, name)
            if not alone.reference.refusal() and alone.judge(got, numbers, gated.limits).run.passed:
                vectors += [(name, *one) for one in zip(inputs, expected, strict=True)]
                break
        else:
            can_be_judged &= not places
            vectors += [(name, *one) for one in zip(inputs, got, strict=True)] if places else []
    return vectors, can_be_judged


def _draws(places: list[int]) -> Iterator[list[int]]:
    for start in range(min(DRAWS, len(places))):
        yield evenly(places[start:], STREAMS)


def _beginning(model: Exported, index: int, got: Arrays) -> tuple[Arrays, Arrays, Arrays]:
    inputs, expected = model.whole.stored[index], model.stream_outputs[index]
    step_bytes = (
        sum(one.nbytes for one in [*inputs.values(), *expected.values()]) / model.whole.index.entries[index].steps
    )
    steps = max(min(int(MOST_BYTES / step_bytes), MOST_STEPS), FEWEST_STEPS)

    def cut(side: Arrays) -> Arrays:
        return {name: one if name in model.job.state else one[:steps] for name, one in side.items()}

    return cut(inputs), cut(expected), cut(got)
