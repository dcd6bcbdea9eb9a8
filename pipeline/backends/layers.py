"""Running single layers of a built model on another CPU, on the inputs that this computer gives them."""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from paritygate.pipeline._support.arrays import Array, Arrays, relative_error
from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline.backends.base import Backend, LayerError, LayerInfo
from paritygate.pipeline.places.base import Place, Runnable
from paritygate.pipeline.places.blobs import RunnerWorker, TensorSummary
from paritygate.pipeline.places.emulator import budget
from paritygate.pipeline.places.session import Session
from paritygate.schemas.ports import Port


@dataclass(frozen=True)
class Layers:
    """A built model's layers on one sample."""

    backend: Backend
    model: Runnable
    sample: Arrays
    workspace: Workspace

    def errors_on(self, device: Place) -> list[LayerError]:
        """The error that each layer adds on the device. If all would take many minutes, only the riskiest run."""
        layers = self.backend.layers(self.model, self.workspace)
        with self._open_on_host([], [name for layer in layers for name in (*layer.inputs, layer.output)]) as session:
            summaries = session.remote.summarize(self.sample)
            if sum(_work(layer, summaries) for layer in layers) > budget.MANY_MINUTES:
                layers = riskiest(layers, summaries)
            names = {name for layer in layers for name in (*layer.inputs, layer.output)}
            on_host = session.remote.outputs_named(self.sample, names)
        subset = self.backend.only_layers(self.model, layers, on_host, self.workspace)
        given = {port.name: on_host[port.name] for port in subset.interface.inputs}
        with device.open(subset, self.workspace) as session:
            on_device = session.run(given)
        errors = {name: relative_error(on_host[name], values) for name, values in on_device.items()}
        found = []
        for layer in layers:
            inherited = max((errors.get(name, 0) for name in layer.inputs if name not in given), default=0)
            own = errors[layer.output] - inherited if errors[layer.output] > inherited else 0
            inputs, name = [on_host[name] for name in layer.inputs], layer.output
            found.append(LayerError(layer.name, name, inputs, on_host[name], on_device[name], own))
        return found

    def outputs_with(self, tensor: str, values: Array) -> Arrays:
        """The model's outputs on this computer, when one intermediate tensor is replaced by `values`."""
        with self._open_on_host([self.backend.tensor_port(tensor, values.dtype.name)]) as session:
            return session.run(self.sample | {tensor: values})

    def _open_on_host(self, more_inputs: list[Port], tensors: Sequence[str] = ()) -> Session[RunnerWorker]:
        """With `tensors`, those are the outputs in place of the model's own."""
        ports = self.model.interface.model_copy(update={"inputs": self.model.interface.inputs + more_inputs})
        if tensors:
            ports.outputs, ports.tail = [self.backend.tensor_port(name) for name in dict.fromkeys(tensors)], None
        return self.backend.open(self.model.files, ports, "fp32", self.workspace)


def riskiest(layers: Sequence[LayerInfo], tensors: Mapping[str, TensorSummary]) -> list[LayerInfo]:
    """The layers most likely to break inside in fp16, as many as the budget holds, in the model's order.

    They are taken in turn by the largest sum that they may reach, by their largest value and by their smallest input.
    Each type's riskiest layer comes before any type's second. Costly layers have their own budget, so that they do
    not crowd out the norms and reductions, and one of them runs even if it passes that.
    """

    def inputs(layer: LayerInfo) -> list[TensorSummary]:
        return [tensors[name] for name in layer.inputs]

    def largest_value(layer: LayerInfo) -> float:
        return max(one.peak for one in [*inputs(layer), tensors[layer.output]])

    def largest_sum(layer: LayerInfo) -> float:
        return largest_value(layer) * _work(layer, tensors) / tensors[layer.output].size

    def smallness(layer: LayerInfo) -> float:
        return -min(one.peak or math.inf for one in inputs(layer))

    floats = [
        layer
        for layer in layers
        if layer.inputs and all(one.is_float and one.size for one in [*inputs(layer), tensors[layer.output]])
    ]
    risks: list[Callable[[LayerInfo], float]] = [largest_sum, largest_value, smallness]
    rankings = (sorted(floats, key=risk, reverse=True) for risk in risks)
    turns = defaultdict[str, Iterator[int]](itertools.count)
    ranked = sorted(dict.fromkeys(itertools.chain(*zip(*rankings, strict=True))), key=lambda one: next(turns[one.type]))
    works = {layer: _work(layer, tensors) for layer in ranked}
    costly = [layer for layer in ranked if works[layer] > budget.BUDGET / 10]
    cheap = [layer for layer in ranked if layer not in costly]
    affordable = [layer for layer in costly if works[layer] <= budget.MANY_MINUTES]
    first = (affordable or sorted(costly, key=works.__getitem__))[:1]
    chosen = set(first)
    for group, left in (cheap, budget.BUDGET), (costly, 2 * budget.BUDGET - sum(works[layer] for layer in first)):
        for layer in group:
            if layer not in chosen and works[layer] <= left:
                chosen.add(layer)
                left -= works[layer]
    return [layer for layer in layers if layer in chosen]


def _work(layer: LayerInfo, tensors: Mapping[str, TensorSummary]) -> float:
    """The layer's cost in multiply-adds. For a matrix product, that is the root of its three sizes' product."""
    sizes, result = [tensors[name].size for name in layer.inputs] or [0], tensors[layer.output].size
    factor = sizes[1] if layer.multiplies_inputs and len(sizes) > 1 else layer.weights
    return budget.ANY_VALUE * max(*sizes, result) + math.sqrt(sizes[0] * factor * result)
