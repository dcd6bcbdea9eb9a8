"""The magnitudes that each float tensor of a graph has on some samples."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from paritygate.pipeline._support.arrays import Array, Arrays, finite_peak
from paritygate.pipeline.passes.graphs import constant, is_float
from paritygate.pipeline.passes.running import GraphRunner


@dataclass
class Magnitudes:
    """The range of one tensor's magnitudes. Zeros and infinities are left out, since no scale changes them."""

    largest: float = 0.0
    smallest_peak: float = np.inf  # the least of the samples' largest magnitudes
    smallest: float = np.inf
    size: int = 0  # values in the tensor, at most

    def add(self, array: Array) -> None:
        self.size = max(self.size, array.size)
        if peak := finite_peak(array):
            self.largest, self.smallest_peak = max(self.largest, peak), min(self.smallest_peak, peak)
            sizes = np.abs(array)
            self.smallest = min(self.smallest, float(np.min(sizes, where=sizes > 0, initial=np.inf)))


def measure(model: ir.Model, samples: Sequence[Arrays]) -> dict[ir.Value, Magnitudes]:
    """Runs the samples, and returns the magnitudes of each float input and each computed float tensor."""
    graph = model.graph
    made = [value for node in graph for value in node.outputs if value.name and constant(value) is None]
    found = {value: Magnitudes() for value in [*graph.inputs, *made] if is_float(value)}
    extra = [value for value in made if value in found and not value.is_graph_output()]
    graph.outputs.extend(extra)
    runner = GraphRunner(model)
    for _ in extra:
        graph.outputs.pop()
    for sample in samples:
        values = sample | runner.run(sample)
        for value, magnitudes in found.items():
            magnitudes.add(values[str(value.name)])
    return found
