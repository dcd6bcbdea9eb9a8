"""Runs ONNX Runtime, in a child process."""

import itertools
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
import onnx_ir as ir
import onnxruntime

from paritygate.pipeline._support.arrays import FP16_CROWDED, Array, Arrays, finite_peak, in_fp16
from paritygate.pipeline.backends.onnx.counting import count, counted_values
from paritygate.pipeline.backends.onnx.leads import deciding_nodes, leads_at
from paritygate.pipeline.backends.onnx.ranges import RangeScan
from paritygate.pipeline.backends.onnx.rounding import round_to_fp16
from paritygate.pipeline.passes.graphs import (
    computed_from_inputs,
    constant,
    data_operands,
    has_dynamic_input,
    infer_shapes,
    load_graph,
    serialized,
    static_shape,
)
from paritygate.pipeline.places.blobs import Blob
from paritygate.pipeline.runtime.tensors import to_tensor, with_tail
from paritygate.schemas.records import GraphCount, Ranges


class Worker:
    def load(self, spec: dict[str, Any], device: str, threads: int) -> dict[str, Any]:
        self._spec, self._threads = spec, threads
        model, self._scan = spec["files"][0], None
        if spec["scan_ranges"]:
            self._scan = RangeScan(tapped := self._graph())
            model = serialized(tapped)
        self._session = self._open(model, spec["optimize"])
        return {"optimize": spec["optimize"]}

    def _graph(self) -> ir.Model:
        model = load_graph(self._spec["files"][0])
        return round_to_fp16(model) if self._spec.get("rounded") else model

    def _open(self, model: str | bytes, optimize: bool) -> Any:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = self._threads
        options.add_session_config_entry("session.force_spinning_stop", "1")  # the parent needs the cores between runs
        if not optimize:
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])

    def _feed(self, session: Any, inputs: Arrays) -> Arrays:
        feed = {port["runtime_name"]: to_tensor(inputs[port["name"]], port) for port in self._spec["inputs"]}
        for name in self._spec.get("channels_first", ()):
            feed[name] = np.ascontiguousarray(feed[name].transpose(0, 3, 1, 2))
        return {one.name: feed[one.name] for one in session.get_inputs()}  # an exporter drops unused inputs

    def _run(self, session: Any, inputs: Arrays) -> Arrays:
        names = [one.name for one in session.get_outputs()]
        return dict(zip(names, session.run(None, self._feed(session, inputs)), strict=True))

    def _outputs(self, values: Arrays) -> Arrays:
        outputs = {port["name"]: values[port["runtime_name"]] for port in self._spec["outputs"]}
        rounded = [name for name, one in outputs.items() if self._spec.get("rounded") and one.dtype == "float32"]
        return with_tail(self._spec, outputs | {name: in_fp16(outputs[name]) for name in rounded})

    def run(self, inputs: Arrays) -> Arrays:
        values = self._run(self._session, inputs)
        if self._scan:
            self._scan.add(values)
        return self._outputs(values)

    @cached_property
    def _deciding(self) -> tuple[Any, dict[str, ir.Node]]:
        """A session that also shows the scores behind decided outputs, and by output the node that decides it."""
        deciding = deciding_nodes(model := self._graph())
        for value in (one for node in deciding.values() for one in node.inputs if one is not None):
            model.graph.outputs.extend([] if value.is_graph_output() else [value])
        return self._open(serialized(model), True), deciding

    def leads(self, inputs: Arrays) -> dict[str, tuple[Array, float]]:
        """For each output that is decided from scores: how far its values are from a tie, and the scores' scale."""
        session, deciding = self._deciding
        values = self._run(session, inputs)
        nodes = {port["name"]: deciding.get(port["runtime_name"]) for port in self._spec["outputs"]}
        return {name: leads_at(node, values) for name, node in nodes.items() if node}

    def ports(self) -> tuple[dict[str, tuple[list[Any], str]], list[str]]:
        types = {"tensor(float)": "float32", "tensor(double)": "float64"}
        inputs = {one.name: (one.shape, types.get(one.type, one.type[7:-1])) for one in self._session.get_inputs()}
        return inputs, [one.name for one in self._session.get_outputs()]

    def ranges(self, indices: Iterable[int]) -> Ranges:
        assert self._scan
        return self._scan.ranges(indices)

    def is_crowded(self) -> bool:
        ranges = self.ranges(itertools.count())
        return bool(ranges.activations) or any(one.loudest > FP16_CROWDED for one in ranges.samples.values())

    def constants(self) -> dict[str, list[Array]]:
        """By node, the largest magnitude of each float constant that it reads, as an array of one value."""
        return {
            str(node.name): [
                np.array([finite_peak(fixed)], "f")
                for _, one in data_operands(node)
                if (fixed := constant(one)) is not None
            ]
            for node in self._graph().graph
        }

    def rebind(self, interface: dict[str, Any]) -> None:
        self._spec |= interface

    @cached_property
    def _exposed(self) -> tuple[Any, list[tuple[str, str, str, tuple[str, ...]]]]:
        """A session that shows every computed tensor, and for each its name, node, operator and computed inputs."""
        model, made = self._graph(), []
        varying = computed_from_inputs(model)
        for value in varying:
            if node := value.producer():
                sources = tuple(str(one.name) for one in node.inputs if one is not None and one in varying)
                made.append((str(value.name), str(node.name or value.name), node.op_type, sources))
                model.graph.outputs.extend([] if value.is_graph_output() else [value])
        return self._open(serialized(model), False), made

    def footprint(self, inputs: Arrays) -> tuple[int, dict[str, tuple[int, ...]]]:
        """How many values a run computes, and its outputs' shapes."""
        values = self._run(self._exposed[0], inputs)
        shapes = {name: one.shape for name, one in self._outputs(values).items()}
        return sum(getattr(one, "size", 0) for one in values.values()), shapes

    def count(self, spec: dict[str, Any], inputs: Arrays, threads: int) -> GraphCount:
        """What that graph computes for one sample. It needs no `load`, and runs only if some shape is not known."""
        self._spec, self._threads = spec, threads
        model = infer_shapes(self._graph())
        values, is_fixed = counted_values(model), not has_dynamic_input(model)
        shapes = {value: shape for value in values if is_fixed and (shape := static_shape(value)) is not None}
        taps = {value: ir.node("Shape", [value], graph=model.graph) for value in values if value not in shapes}
        for number, tap in enumerate(taps.values()):
            tap.name = tap.outputs[0].name = f"paritygate_shape_{number}"
            model.graph.outputs.append(tap.outputs[0])
        found = self._run(self._open(serialized(model), False), inputs) if taps else {}
        return count(model, shapes | {value: found[str(tap.name)].tolist() for value, tap in taps.items()})

    def trace(self, inputs: Arrays) -> tuple[list[Blob], Arrays]:
        session, made = self._exposed
        values = self._run(session, inputs)
        blobs = [Blob(name, name, "Input", value, ()) for name, value in self._feed(session, inputs).items()]
        blobs += [Blob(name, layer, kind, values[name], sources) for name, layer, kind, sources in made]
        return [blob for blob in blobs if hasattr(blob.value, "dtype")], self._outputs(values)
