"""A loaded model in a child process. The gate and the diagnosis know nothing else of a backend."""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any, Generic, Self

from paritygate.pipeline._support.process.child import Child, WorkerT
from paritygate.pipeline._support.progress import counted
from paritygate.schemas.ports import Interface
from paritygate.schemas.verdict import Measured

if TYPE_CHECKING:  # `plan` imports the devices, and needs no numpy
    from paritygate.pipeline._support.arrays import Arrays
    from paritygate.pipeline.places.blobs import Blob


class Session(Generic[WorkerT]):
    """A model that is loaded in a child process. `ran_on` and `options` are what a verdict says of the run."""

    on_arm = False  # and so it computes in fp16 if the options allow
    speed = 1  # how many times less a slow place takes for a sample than its budget reckons with
    samples_per_copy = 16  # fewer are run in less time than it takes to load the model

    def __init__(
        self, child: Child[Any], interface: Interface, ran_on: str, options: Mapping[str, str | int | bool]
    ) -> None:
        self.child, self.interface, self.ran_on, self.options = child, interface, ran_on, dict(options)
        self.copies: list[Callable[[Interface], Session]] = []  # each loads the model again, for an idle core

    @staticmethod
    @contextmanager
    def starting(child: Child) -> Iterator[None]:
        """Closes the child if the block fails, and leaves it open otherwise."""
        try:
            yield
        except BaseException:
            child.close()
            raise

    @property
    def remote(self) -> WorkerT:
        """The worker in the child process, for what only it can do."""
        return self.child.remote

    def run(self, inputs: Arrays) -> Arrays:
        """The outputs for one sample. Both go by their names in the settings, and an image may be uint8 pixels."""
        return self.child.remote.run(inputs)

    def run_all(self, samples: Sequence[Arrays], indices: Sequence[int], description: str) -> Iterator[Arrays]:
        """The outputs for those samples, in order. It shows progress, and shares the work out if it has `copies`."""
        with ExitStack() as others:
            more = self.copies[: len(indices) // self.samples_per_copy]
            children = [self.child, *(others.enter_context(start(self.interface)).child for start in more)]
            yield from in_turn(children, samples, indices, description)

    def share_among(self, count: int) -> None:
        """Says that the samples to come are enough work for that many processes, however few they are."""
        self.copies, self.samples_per_copy = self.copies[: count - 1], 1

    def begin(self, inputs: Arrays | None) -> None:
        """Without waiting, one that puts off loading the model does so now, and starts on inputs that are to come."""

    def trace(self, inputs: Arrays) -> tuple[list[Blob], Arrays]:
        """Every intermediate in the order made, and the outputs of that same run."""
        return self.child.remote.trace(inputs)

    def rebind(self, interface: Interface) -> None:
        """Makes later runs use that interface's names and preprocessing constants."""
        self.child.remote.rebind(interface.model_dump())
        self.interface = interface

    @property
    def seconds(self) -> float:
        """The time that a real device has spent on the runs so far."""
        return 0.0

    def measured(self) -> Measured | None:
        """From a real device, what it is and what the runs so far have cost."""
        return None

    def close(self) -> None:
        self.child.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def in_turn(
    children: Sequence[Child], samples: Sequence[Arrays], indices: Sequence[int], description: str
) -> Iterator[Arrays]:
    """The outputs for those samples, in order, with each child working on one at a time."""
    running: deque[Child] = deque()
    for index, child in zip(counted(indices, description), itertools.cycle(children)):
        if len(running) == len(children):
            yield running.popleft().receive()
        child.send("run", samples[index])
        running.append(child)
    while running:
        yield running.popleft().receive()
