"""Reading a stream as one sample, and choosing the steps of it that are gated as single calls."""

import itertools
from collections.abc import Mapping, Sequence

import numpy as np

from paritygate.pipeline._support.arrays import Array, Arrays, spread_over_time
from paritygate.pipeline._support.errors import UserError, some
from paritygate.pipeline.data.items import Item
from paritygate.pipeline.data.listing import MAX_SAMPLES
from paritygate.pipeline.data.ports import sized
from paritygate.pipeline.data.rows import RowReader
from paritygate.schemas.params import Size
from paritygate.schemas.ports import Port
from paritygate.schemas.records import Member, SampleEntry, SampleIndex

MAX_STEPS, MIN_STEPS, MAX_VALUES = 512, 64, 2**25  # of the recorded steps; the last counts all their input values


def read_stream(
    reader: RowReader, item: Item, ports: Sequence[Port], state: Mapping[str, str], size: Size
) -> Arrays | None:
    """Each state's first value, and the other inputs with time as axis 0. None if the stream has another size."""
    stream: Arrays = {}
    for port in ports:
        shape = sized(port.shape, size)
        if port.name not in state:
            rows = _steps(reader, item, port, shape)
        elif port.name in item.sources:
            label = f'{item.label}: the first value of state "{port.name}"'
            rows = reader.of_array(reader.steps(item, port), label, port, [*shape])[None]
        else:
            rows = np.zeros([1, *shape], port.dtype)
        if list(rows.shape[1:]) != shape and rows.dtype == port.dtype:
            return None
        stream[port.name] = rows[0] if port.name in state else rows
    if len(set((lengths := {name: len(one) for name, one in stream.items() if name not in state}).values())) > 1:
        said = some([f"{name} has {length}" for name, length in lengths.items()])
        raise UserError(f"{item.label}: axis 0 is time, but {said} steps. Give every input the same number.")
    return stream


def _steps(reader: RowReader, item: Item, port: Port, shape: list[int]) -> Array:
    array = reader.steps(item, port)
    if not array.ndim or not 1 < len(array) <= MAX_SAMPLES:
        raise UserError(
            f'{item.label} has shape {list(array.shape)} for input "{port.name}". With `state` a sample is a stream: '
            f"give it a first axis of 2 to {MAX_SAMPLES:,} steps."
        )
    return np.stack([reader.of_array(step, f"{item.label}[{at}]", port, [*shape]) for at, step in enumerate(array)])


def step_index(streams: SampleIndex) -> SampleIndex:
    """The index of the recorded steps. They are spread over the streams and over time, at each size and in each set."""
    index, numbered = streams.model_copy(update={"entries": []}), list(enumerate(streams.entries))
    for (size, gated), group in itertools.groupby(numbered, lambda one: (one[1].size, one[1].gated)):
        numbers, own = zip(*group, strict=True)
        values = sum(np.prod(sized(port.shape, streams.sizes[size])) for port in streams.inputs)
        count = int(np.clip(MAX_VALUES // values, MIN_STEPS, MAX_STEPS))
        for place, step in spread_over_time([entry.steps for entry in own], count):
            label = f"{own[place].label}[{step}]"
            entry = SampleEntry(label=label, size=size, gated=gated, calibrates=own[place].calibrates)
            entry.members, entry.origin = [Member(label=label)], (numbers[place], step)
            index.entries.append(entry)
    return index
