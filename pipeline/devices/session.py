"""A loaded model in a child process. The gate and the diagnosis know nothing else of a backend."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Self

from paritygate.pipeline._support.process.child import Child
from paritygate.pipeline._support.progress import counted
from paritygate.schemas.ports import Interface

if TYPE_CHECKING:  # `plan` imports the devices, and needs no numpy
    from paritygate.pipeline._support.arrays import Arrays
    from paritygate.pipeline.devices.blobs import Blob


class Session:
    """A model that is loaded in a child process. `ran_on` and `options` are what a verdict says of the run."""

    def __init__(
        self, child: Child, interface: Interface, ran_on: str, options: Mapping[str, str | int | bool]
    ) -> None:
        self.child, self.interface, self.ran_on, self.options = child, interface, ran_on, dict(options)

    @staticmethod
    @contextmanager
    def starting(child: Child) -> Iterator[None]:
        """Closes the child if the block fails, and leaves it open otherwise."""
        try:
            yield
        except BaseException:
            child.close()
            raise

    def run(self, inputs: Arrays) -> Arrays:
        """The outputs for one sample. Both go by their names in the settings, and an image may be uint8 pixels."""
        return self.child.call("run", inputs)

    def run_all(self, samples: Sequence[Arrays], indices: Sequence[int], description: str) -> Iterator[Arrays]:
        return (self.run(samples[index]) for index in counted(indices, description))

    def trace(self, inputs: Arrays) -> tuple[list[Blob], Arrays]:
        """Every intermediate in the order made, and the outputs of that same run."""
        return self.child.call("trace", inputs)

    def rebind(self, interface: Interface) -> None:
        """Makes later runs use that interface's names and preprocessing constants."""
        self.child.call("rebind", interface.model_dump())
        self.interface = interface

    def close(self) -> None:
        self.child.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
