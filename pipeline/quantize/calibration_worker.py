"""The quantiser's child process: it runs the calibration set in ONNX Runtime, and computes the int8 layers."""

from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir
from onnx import version_converter

from paritygate.pipeline._support.arrays import Array, Arrays
from paritygate.pipeline.backends import clipping
from paritygate.pipeline.backends.fingerprints import fingerprint
from paritygate.pipeline.backends.int8 import Decisions, Int8Layer, Kernels
from paritygate.pipeline.backends.onnx import worker
from paritygate.pipeline.passes.graphs import infer_shapes, load_graph, operand, save_graph, serialized
from paritygate.pipeline.quantize.graph_writing import write_decisions
from paritygate.pipeline.quantize.int8_layers import grouped_by_input, int8_layers
from paritygate.pipeline.quantize.learned_ranges import use_learned_ranges
from paritygate.pipeline.quantize.products import Product, find_products, find_tables
from paritygate.pipeline.quantize.statistics import Observer

_SCALES_BY_CHANNEL = 13  # the first opset whose DequantizeLinear has them


class Worker(worker.Worker):
    def load(self, spec: dict[str, Any], device: str, threads: int) -> dict[str, Any]:
        self._spec, self._threads = spec, threads
        return {}

    def begin(self, kernels: Kernels, samples: int) -> None:
        """Opens the graph with each product's input as an output. `samples` is how many will be observed."""
        model, self._kernels = load_graph(self._spec["files"][0]), kernels
        self._products = {product.name: product for product in _named_products(model)}
        self._tables = _tables_of(model)
        sides = [operand(one.node, 0) for one in self._products.values()]
        sides += [one.next_bias[0] for one in self._products.values() if kernels.rounds_outputs]
        model.graph.outputs.extend(
            value for value in dict.fromkeys(sides) if value.producer() and not value.is_graph_output()
        )
        self._session, self._observer = (
            self._open(serialized(model), True),
            Observer([*self._products.values()], samples),
        )
        self._histograms: dict[tuple[str, int], Array] = defaultdict(lambda: np.zeros(clipping.BINS, np.int64))

    def _values(self, inputs: Arrays) -> Arrays:
        return self._feed(self._session, inputs) | self._run(self._session, inputs)

    def observe(self, inputs: Arrays) -> None:
        self._observer.add(self._values(inputs))

    def decide(self, has_learned_ranges: bool = False) -> Decisions:
        observed = self._observer.observed
        for name, product in self._products.items() if has_learned_ranges else ():
            use_learned_ranges(product, observed[name], self._kernels)
        with ThreadPoolExecutor(self._threads) as pool:
            groups = grouped_by_input([*self._products.values()], observed, self._kernels)
            decided = pool.map(lambda group: int8_layers(group, observed, self._kernels), groups)
        by_name = {layer.node: layer for group in decided for layer in group}
        self._layers = [by_name[name] for name in self._products if name in by_name]
        return Decisions(self._layers, self._tables)

    def count_magnitudes(self, inputs: Arrays) -> None:
        values = self._values(inputs)
        for (name, axis), layer in {self._products[one.node].source: one for one in self._layers}.items():
            scaled = np.moveaxis(values[name], axis, -1) * (1 if layer.gain is None else layer.gain)
            self._histograms[name, axis] += clipping.histogram(scaled, _peak(layer))

    def clipped(self, method: str) -> Decisions:
        """The layers with their input ranges clipped by that method. `count_magnitudes` must have run."""
        layers = []
        for layer in self._layers:
            limit = clipping.threshold(method, self._histograms[self._products[layer.node].source], _peak(layer))
            low, high = np.clip(np.add(layer.input_range, layer.shift), -limit, limit) - layer.shift
            layers.append(replace(layer, input_range=(float(low), float(high))))
        return Decisions(layers, self._tables)

    def tables(self) -> Decisions:
        return Decisions([], _tables_of(load_graph(self._spec["files"][0])))

    def write(self, decisions: Decisions, with_qdq: bool, destination: Path) -> None:
        """Saves the graph with the decisions in it. `with_qdq` adds QuantizeLinear and DequantizeLinear pairs."""
        model = load_graph(self._spec["files"][0])
        if with_qdq and model.graph.opset_imports[""] < _SCALES_BY_CHANNEL:
            model = ir.from_proto(version_converter.convert_version(ir.to_proto(model), _SCALES_BY_CHANNEL))
        model = infer_shapes(model)
        write_decisions(model, {one.name: one for one in _named_products(model)}, decisions, with_qdq)
        save_graph(model, destination)


def _tables_of(model: ir.Model) -> dict[str, Array]:
    return {str(node.name): fingerprint(table) for node, table in find_tables(model)}


def _peak(layer: Int8Layer) -> float:
    return float(np.abs(np.add(layer.input_range, layer.shift)).max())


def _named_products(model: ir.Model) -> list[Product]:
    """The graph's products, each with a unique name. ONNX lets nodes share a name, or have none."""
    products, taken = list(find_products(model)), set[str | None]([None, ""])
    for product in products:
        product.node.name = str(product.node.outputs[0].name) if product.node.name in taken else product.node.name
        taken.add(product.node.name)
    return products
