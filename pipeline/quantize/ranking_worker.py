"""Simulates int8 in one layer at a time with ONNX Runtime, in a child process. A build per layer would be slow."""

from functools import cached_property

import numpy as np
import onnx_ir as ir

from paritygate.pipeline._support.arrays import Array, Arrays
from paritygate.pipeline.backends.onnx import worker
from paritygate.pipeline.passes.graphs import Edit, constant, load_graph, operand, scalar, serialized
from paritygate.pipeline.passes.node_names import MOVES, WEIGHTED

_FOLLOWERS = MOVES | {"Relu", "Clip"}  # they share the scale of the layer before


class Worker(worker.Worker):
    @cached_property
    def _model(self) -> ir.Model:
        return load_graph(self._spec["files"][0])

    @cached_property
    def _ranges(self) -> dict[str, tuple[float, float]]:
        return {}

    def observe(self, inputs: Arrays) -> None:
        for blob in self.trace(inputs)[0]:
            if blob.value.dtype == np.float32 and (finite := blob.value[np.isfinite(blob.value)]).size:
                low, high = self._ranges.get(blob.name, (0.0, 0.0))
                self._ranges[blob.name] = min(low, float(finite.min())), max(high, float(finite.max()))

    def layers(self, rounds_outputs: bool, on_host: list[str]) -> list[tuple[list[str], int]]:
        """Each layer's nodes, and how many weights it has. Those that give the tensors `on_host` are left out."""
        found, taken = [], {node for node in self._model.graph if node.outputs[0].name in on_host}
        for node in self._model.graph:
            has_weights = node.op_type in WEIGHTED and constant(operand(node, 1)) is not None
            if node in taken or node.outputs[0].name not in self._ranges or not (rounds_outputs or has_weights):
                continue
            chain = [node]
            while (
                rounds_outputs
                and len(after := chain[-1].outputs[0].consumers()) == 1
                and after[0].op_type in _FOLLOWERS
            ):
                chain.append(after[0])
            taken.update(chain)
            size = sum(array.size for array in map(constant, node.inputs) if array is not None)
            found.append(([str(one.name) for one in chain], size))
        return found

    def quantize_only(self, names: list[str], rounds_outputs: bool) -> None:
        """From now on, `run` rounds the tensors and weights of the layer made of these nodes, and no others."""
        model = self._model.clone()
        head, tail = (model.graph.node(name) for name in (names[0], names[-1]))
        edit, result = Edit(head), tail.outputs[0]
        for place, value in enumerate(head.inputs):
            if value is not None and value.name in self._ranges:
                head.replace_input_with(place, self._rounded(value, str(value.name), not rounds_outputs, edit))
        weights = constant(head.inputs[1]) if head.op_type in WEIGHTED else None
        if weights is not None and weights.dtype == np.float32:
            head.replace_input_with(1, edit.weight(_rounded_weights(weights, head.op_type)))
        if rounds_outputs and result.name in self._ranges:
            unrounded = edit.add("Identity", None)  # its input is set last, or that use would be redirected too
            edit.redirect(result, self._rounded(unrounded, str(result.name), False, edit))
            unrounded.producer().replace_input_with(0, result)  # type: ignore[union-attr]
        model.graph.sort()
        self._session = self._open(serialized(model), False)

    def _rounded(self, value: ir.Value, like: str, symmetric: bool, edit: Edit) -> ir.Value:
        low, high = self._ranges[like]
        step = scalar((max(-low, high) / 127 if symmetric else (high - low) / 255) or 1.0)
        return edit.add("Mul", edit.add("Floor", edit.add("Add", edit.add("Div", value, step), scalar(0.5))), step)


def _rounded_weights(values: Array, op_type: str) -> Array:
    within_channel = (0,) if op_type == "MatMul" else tuple(range(1, values.ndim))
    step = np.maximum(np.abs(values).max(within_channel, keepdims=True), 1e-20) / 127
    return (np.round(values / step) * step).astype(np.float32)
