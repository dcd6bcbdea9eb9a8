"""Imitates int8 in one layer at a time with ONNX Runtime, in a child process. A real build per layer would be slow."""

from collections import defaultdict
from functools import cached_property

import numpy as np
import onnx

from paritygate.pipeline.arrays import Arrays
from paritygate.pipeline.backends.onnx import worker
from paritygate.pipeline.node_names import MOVES, WEIGHTED

_FOLLOWERS = MOVES | {"Relu", "Clip"}  # they share the scale of the layer before


class Worker(worker.Worker):
    @cached_property
    def _model(self) -> onnx.ModelProto:
        return onnx.load(self._spec["files"][0])

    @cached_property
    def _ranges(self) -> dict[str, tuple[float, float]]:
        return {}

    def observe(self, inputs: Arrays) -> None:
        for blob in self.trace(inputs)[0]:
            if blob.value.dtype == np.float32 and (finite := blob.value[np.isfinite(blob.value)]).size:
                low, high = self._ranges.get(blob.name, (0.0, 0.0))
                self._ranges[blob.name] = min(low, float(finite.min())), max(high, float(finite.max()))

    def layers(self, every_tensor: bool) -> list[tuple[list[str], int]]:
        """Each layer's nodes, and how many weights it has."""
        graph, users = self._model.graph, defaultdict(list)
        sizes = {weight.name: int(np.prod(weight.dims)) for weight in graph.initializer}
        for node in graph.node:
            for name in node.input:
                users[name].append(node)
        found, taken = [], set[str]()
        for node in graph.node:
            has_weights = node.op_type in WEIGHTED and node.input[1] in sizes
            if node.name in taken or node.output[0] not in self._ranges or not (every_tensor or has_weights):
                continue
            chain = [node]
            while every_tensor and len(after := users[chain[-1].output[0]]) == 1 and after[0].op_type in _FOLLOWERS:
                chain.append(after[0])
            taken.update(one.name for one in chain)
            found.append(([one.name for one in chain], sum(sizes.get(name, 0) for name in node.input)))
        return found

    def quantize_only(self, names: list[str], every_tensor: bool) -> None:
        model = onnx.ModelProto()
        model.CopyFrom(self._model)
        graph = model.graph
        head, tail = (next(node for node in graph.node if node.name == name) for name in (names[0], names[-1]))
        if every_tensor and (result := tail.output[0]) in self._ranges:
            tail.output[0] = f"{result}:float"
            self._add_rounding(graph, tail.output[0], result, result, False)
        for place, name in enumerate(head.input):
            if name in self._ranges:
                head.input[place] = f"{name}:int8:{place}"
                self._add_rounding(graph, name, head.input[place], name, not every_tensor)
        for weight in graph.initializer if head.op_type in WEIGHTED else ():
            if weight.name == head.input[1] and weight.data_type == onnx.TensorProto.FLOAT:
                weight.CopyFrom(onnx.numpy_helper.from_array(_rounded_weights(weight, head.op_type), weight.name))
        self._session = self._open(model.SerializeToString(), False)

    def _add_rounding(self, graph: onnx.GraphProto, source: str, result: str, like: str, symmetric: bool) -> None:
        low, high = self._ranges[like]
        step = (max(-low, high) / 127 if symmetric else (high - low) / 255) or 1.0
        for name, value in (f"{result}:step", step), (f"{result}:half", 0.5):
            graph.initializer.append(onnx.numpy_helper.from_array(np.array(value, np.float32), name))
        steps = [("Div", [f"{result}:step"]), ("Add", [f"{result}:half"]), ("Floor", []), ("Mul", [f"{result}:step"])]
        for kind, operands in steps:
            made = result if kind == "Mul" else f"{result}:{kind}"
            graph.node.append(onnx.helper.make_node(kind, [source, *operands], [made]))
            source = made


def _rounded_weights(weight: onnx.TensorProto, op_type: str) -> np.ndarray:
    values = onnx.numpy_helper.to_array(weight)
    within_channel = (0,) if op_type == "MatMul" else tuple(range(1, values.ndim))
    step = np.maximum(np.abs(values).max(within_channel, keepdims=True), 1e-20) / 127
    return (np.round(values / step) * step).astype(np.float32)
