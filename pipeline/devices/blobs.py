"""What a worker in a child process builds on. RKNN's environment imports this too, so it needs only numpy."""

from dataclasses import dataclass
from typing import Any

from paritygate.pipeline._support.arrays import Array, Arrays


@dataclass(frozen=True)
class Blob:
    """One intermediate tensor, and the layer that made it."""

    name: str
    layer: str
    type: str
    value: Array
    inputs: tuple[str, ...] | None = None  # names of blobs; None where the runtime does not say


class RunnerWorker:
    """A worker around the same `Model` class that a release's run.py holds."""

    model: Any

    def run(self, inputs: Arrays) -> Arrays:
        return self.model.run(inputs)

    def rebind(self, interface: dict[str, Any]) -> None:
        self.model.spec |= interface
