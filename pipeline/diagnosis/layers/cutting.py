"""An ONNX graph cut at chosen tensors, so that each piece can be run on another model's values."""

from collections.abc import Collection
from pathlib import Path

import onnx

from paritygate.pipeline.arrays import Arrays
from paritygate.pipeline.backends.onnx import open_onnx
from paritygate.pipeline.backends.session import Session
from paritygate.pipeline.process.workspace import Workspace
from paritygate.schemas.ports import Interface, Port

FED = "{}:given"


class CutGraph:
    def __init__(self, path: Path, inputs: Arrays, given: Arrays) -> None:
        """Whatever reads a tensor in `given` reads that value, and not what the graph computes for it."""
        self._model, self._given = onnx.load(path, format="protobuf"), given
        self._values = inputs | {FED.format(name): value for name, value in given.items()}
        self._makers = {name: index for index, node in enumerate(self._model.graph.node) for name in node.output}

    def nodes_for(self, outputs: Collection[str]) -> list[onnx.NodeProto]:
        graph, needed, pending = self._model.graph, set[int](), list(outputs)
        while pending:
            index = self._makers.get(pending.pop())
            if index is not None and index not in needed:
                needed.add(index)
                pending += [name for name in graph.node[index].input if name and name not in self._given]
        return [graph.node[index] for index in sorted(needed)]

    def piece(self, outputs: Collection[str], bypass: str | None = None) -> tuple[onnx.ModelProto, Arrays]:
        """The smallest graph that computes `outputs`, and its inputs."""
        nodes = []
        for original in self.nodes_for(outputs):
            node = onnx.NodeProto()
            node.CopyFrom(original)
            if node.name == bypass:
                node = onnx.helper.make_node("Identity", node.input[:1], node.output, node.name)
            node.input[:] = [FED.format(name) if name in self._given else name for name in node.input]
            nodes.append(node)
        read = {name for node in nodes for name in node.input}
        feed = {name: value for name, value in self._values.items() if name in read}
        describe, element_type = onnx.helper.make_tensor_value_info, onnx.helper.np_dtype_to_tensor_dtype
        graph = onnx.helper.make_graph(
            nodes,
            "piece",
            [describe(name, element_type(value.dtype), value.shape) for name, value in feed.items()],
            [describe(name, element_type(self._given[name].dtype), self._given[name].shape) for name in outputs],
            [weight for weight in self._model.graph.initializer if weight.name in read],
        )
        model = onnx.helper.make_model(graph, opset_imports=self._model.opset_import, ir_version=self._model.ir_version)
        return model, feed

    def open(self, outputs: Collection[str], workspace: Workspace, bypass: str | None = None) -> Session:
        model, feed = self.piece(outputs, bypass)
        onnx.save(model, path := workspace.scratch / "piece.onnx")
        inputs = [Port(name=name, runtime_name=name, shape=[], dtype=value.dtype.name) for name, value in feed.items()]
        results = [Port(name=name, runtime_name=name, shape=[], dtype="float32") for name in outputs]
        return open_onnx(path, Interface(inputs=inputs, outputs=results), workspace)

    def run(self, outputs: Collection[str], workspace: Workspace, bypass: str | None = None) -> Arrays:
        with self.open(outputs, workspace, bypass) as session:
            return session.run(self._values)
