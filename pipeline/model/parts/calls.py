"""Keeping some of the calls that the reference makes of one part, as that part's samples."""

import math
import random
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from paritygate.pipeline._support.arrays import Arrays, finite_peak
from paritygate.pipeline._support.errors import UserError, some
from paritygate.pipeline.data.input_shapes import dtype_for, dynamic_shapes
from paritygate.pipeline.data.lengths import OWN, extremes
from paritygate.pipeline.data.ports import input_port
from paritygate.pipeline.data.samples import Samples
from paritygate.schemas.params import Input
from paritygate.schemas.ports import Port
from paritygate.schemas.records import SampleEntry, SampleIndex

MOST_CALLS, FEWEST_CALLS, CALL_BYTES = 256, 24, 2**28  # that are kept of each set, and what they may hold


@dataclass(frozen=True)
class _Call:
    origin: tuple[int, int]
    inputs: Arrays


class Calls:
    """A seeded draw from all calls, with the largest, the smallest and the loudest. `key` names the part in errors."""

    def __init__(self, key: str, samples: Samples) -> None:
        self._key, self._samples, self._seeded = key, samples, random.Random(0)
        self._drawn: dict[bool, list[_Call]] = {True: [], False: []}  # by whether its sample is gated
        self._seen, self._extremes = dict.fromkeys(self._drawn, 0), dict[str, tuple[float, _Call]]()
        self._shapes: dict[tuple[tuple[int, ...], ...], None] = {}
        self._first: Arrays = {}

    def add(self, origin: tuple[int, int], inputs: Arrays) -> None:
        self._first = self._first or inputs
        self._require_alike(inputs, self._samples.labels[origin[0]])
        self._shapes[tuple(inputs[name].shape for name in self._first)] = None
        call, is_gated = _Call(origin, inputs), self._samples.index.entries[origin[0]].gated
        room = np.clip(CALL_BYTES // sum(one.nbytes for one in self._first.values()), FEWEST_CALLS, MOST_CALLS)
        drawn, self._seen[is_gated] = self._drawn[is_gated], self._seen[is_gated] + 1
        if len(drawn) < room:
            drawn.append(call)
        elif (place := self._seeded.randrange(self._seen[is_gated])) < room:
            drawn[place] = call
        size = sum(one.size for one in inputs.values())
        loudness = max((finite_peak(one) for one in inputs.values() if one.dtype.kind == "f"), default=0)
        for name, value in {"largest": size, "smallest": -size, "loudest": loudness, "latest": origin[1]}.items():
            if is_gated and value > self._extremes.get(name, (-math.inf,))[0]:
                self._extremes[name] = value, call

    def _require_alike(self, inputs: Arrays, label: str) -> None:
        def described(side: Arrays) -> str:
            own = [f"{name} ({one.ndim} axes, {dtype_for(one.dtype)})" for name, one in sorted(side.items())]
            return ", ".join(own) or "nothing"

        if not inputs or described(inputs) != described(self._first):
            raise UserError(
                f"{self._key}: on {label} `join` gives it {described(inputs)}, and at first {described(self._first)}. "
                "Give a part the same arrays in every call, or make two parts of it."
            )
        if empty := [name for name, one in inputs.items() if not one.size]:
            raise UserError(
                f"{self._key}: on {label} `join` gives it an empty {some(empty)}, which the runtimes cannot take. "
                "Skip that call, or start a cache with an entry that is masked."
            )

    def store(self, folder: Path) -> None:
        if not self._extremes:
            raise UserError(f"{self._key}: `join` never calls it on the gated samples. Add some, or remove the part.")
        shapes, sizes = dynamic_shapes([dict(zip(self._first, one, strict=True)) for one in self._shapes], self._key)
        ports = [port.model_copy(update={"shape": shapes[port.name]}) for port in ports_of(self._first)]
        calls = {one.origin: one for one in [*self._drawn[True], *self._drawn[False]]}
        calls |= {one.origin: one for _, one in self._extremes.values()}
        # The exporters trace the first sample, and would take a length of one for a constant.
        kept = sorted(calls.values(), key=lambda one: (one is not self._extremes["largest"][1], one.origin))
        index = SampleIndex(
            inputs=ports,
            sizes=[OWN],
            own_sizes=extremes(sizes) if any(sizes) else [],
            entries=list(map(self._entry, kept)),
        )
        Samples.write(
            folder, ({port.name: one.inputs[port.name].astype(port.dtype) for port in ports} for one in kept), index
        )

    def _entry(self, call: _Call) -> SampleEntry:
        own = self._samples.index.entries[call.origin[0]]
        label = f"{own.label}, call {call.origin[1]}"
        return SampleEntry(label=label, size=0, gated=own.gated, calibrates=own.calibrates, origin=call.origin)


def ports_of(inputs: Arrays) -> list[Port]:
    """Those that one call's arguments imply."""
    settings = ({"shape": one.shape, "dtype": dtype_for(one.dtype)} for one in inputs.values())
    return [input_port(name, Input.model_validate(one)) for name, one in zip(inputs, settings, strict=True)]
