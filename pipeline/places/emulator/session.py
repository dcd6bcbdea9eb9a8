"""A bundle on the emulator. Its processes start side by side, and only for inputs that have not run there before."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property

from paritygate.pipeline._support.arrays import Arrays
from paritygate.pipeline.places.blobs import Blob
from paritygate.pipeline.places.emulator.results import Results
from paritygate.pipeline.places.served import Served
from paritygate.pipeline.places.session import Session, in_turn
from paritygate.schemas.ports import Interface


class EmulatedSession(Session):
    """`start` starts one more process, and does not wait for it. There are never more than `most`."""

    on_arm = True

    def __init__(
        self, start: Callable[[], Served], most: int, results: Results, interface: Interface, ran_on: str
    ) -> None:
        self._start, self._most, self._results = start, most, results
        self.interface, self._in_the_bundle, self.ran_on = interface, interface, ran_on
        self._children: list[Served] = []
        self._about = results.key_of(({}, {}))
        self._under_way: bytes | None = None  # the key of what the first process was given to begin with

    @cached_property
    def options(self) -> dict[str, str | int | bool]:  # type: ignore[override]
        if not (about := self._results.get(self._about)):
            self._results.add(self._about, about := ({"options": self._started(1)[0].about["options"]}, {}))
        return dict(about[0]["options"])

    def share_among(self, count: int) -> None:
        self._most, self.samples_per_copy = min(self._most, count), 1

    def begin(self, inputs: Arrays | None) -> None:
        if self._results.get(self._about):  # then its samples have most likely run too
            return
        first, *others = self._started(self._most)
        if inputs and not others:  # they would have to wait for it
            self._under_way = self._key_of(inputs)
            ThreadPoolExecutor(1).submit(first.send, "run", inputs)  # it reads them only once it has loaded the model

    def run(self, inputs: Arrays) -> Arrays:
        self._catch_up()
        key = self._key_of(inputs)
        return (
            known[1] if (known := self._results.get(key)) else self._kept(key, self._started(1)[0].remote.run(inputs))
        )

    def run_all(self, samples: Sequence[Arrays], indices: Sequence[int], description: str) -> Iterator[Arrays]:
        self._catch_up()
        keys = {index: self._key_of(samples[index]) for index in indices}
        new = [index for index in indices if not self._results.get(keys[index])]
        children = self._started(min(1 + len(new) // self.samples_per_copy, len(new), self._most))
        for index, outputs in zip(new, in_turn(children, samples, new, description), strict=True):
            self._kept(keys[index], outputs)
        return (self.run(samples[index]) for index in indices)

    def trace(self, inputs: Arrays) -> tuple[list[Blob], Arrays]:
        return [], self.run(inputs)  # run.py shows no intermediates

    def rebind(self, interface: Interface) -> None:
        self._catch_up()
        self.interface = interface
        for child in self._children:
            child.remote.rebind(interface.model_dump())

    def close(self) -> None:
        for child in self._children:
            child.close()
        # A sample that passed may have caused the crash, which a later run without it would not show.
        if not any(child.has_failed for child in self._children):
            self._results.save()

    def _catch_up(self) -> None:
        if key := self._under_way:
            self._under_way = None
            self._kept(key, self._children[0].receive())

    def _key_of(self, inputs: Arrays) -> bytes:
        changes = {} if self.interface == self._in_the_bundle else self.interface.model_dump()
        return self._results.key_of((changes, inputs))

    def _kept(self, key: bytes, outputs: Arrays) -> Arrays:
        self._results.add(key, ({}, outputs))
        return outputs

    def _started(self, count: int) -> list[Served]:
        before = len(self._children)
        self._children.extend(self._start() for _ in range(count - before))
        for child in self._children[before:] if self.interface != self._in_the_bundle else ():
            child.remote.rebind(self.interface.model_dump())
        return self._children
