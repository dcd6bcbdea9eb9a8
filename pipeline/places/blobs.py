"""What a worker in a child process builds on. RKNN's environment imports this too, so it needs only numpy."""

from dataclasses import dataclass
from typing import Any

from paritygate.pipeline._support.arrays import Array, Arrays, finite_peak


@dataclass(frozen=True)
class Blob:
    """One intermediate tensor, and the layer that made it."""

    name: str
    layer: str
    type: str
    value: Array
    inputs: tuple[str, ...] | None = None  # names of blobs; None where the runtime does not say


@dataclass(frozen=True)
class TensorSummary:
    size: int
    peak: float  # the largest magnitude that is a number
    is_float: bool


class RunnerWorker:
    """A worker around the same `Model` class that a release ships."""

    model: Any

    def load(self, spec: dict[str, Any], device: str, threads: int) -> dict[str, Any]:
        """Loads the model that `spec` describes, and returns the runtime's options as they took effect."""
        raise NotImplementedError

    def scale(self, pixels: Array, width: int, height: int) -> Array:
        """The image as the runtime's own function resizes it."""
        raise NotImplementedError

    def run(self, inputs: Arrays) -> Arrays:
        return self.model.run(inputs)

    def summarize(self, inputs: Arrays) -> dict[str, TensorSummary]:
        """In place of the outputs, for a model that was loaded with all its tensors as outputs."""
        outputs = self.run(inputs).items()
        return {name: TensorSummary(one.size, finite_peak(one), one.dtype.kind == "f") for name, one in outputs}

    def outputs_named(self, inputs: Arrays, names: set[str]) -> Arrays:
        return {name: values for name, values in self.run(inputs).items() if name in names}

    def rebind(self, interface: dict[str, Any]) -> None:
        self.model.spec |= interface
