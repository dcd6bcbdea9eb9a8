"""An ONNX graph cut at chosen tensors, so that each piece can be run on another model's values."""

from collections.abc import Collection
from pathlib import Path

import onnx_ir as ir

from paritygate.pipeline._support.arrays import Array, Arrays
from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline.backends.onnx.sessions import open_onnx
from paritygate.pipeline.passes.graphs import load_graph, save_graph
from paritygate.pipeline.places.session import Session
from paritygate.schemas.ports import Interface, Port

FED = "{}:given"


class CutGraph:
    """The graph at `path`, in which each node that reads a tensor of `given` gets that array instead."""

    def __init__(self, path: Path, inputs: Arrays, given: Arrays) -> None:
        self._model, self._given = load_graph(path), given
        self._values = inputs | {FED.format(name): value for name, value in given.items()}
        self._makers = {str(value.name): node for node in self._model.graph for value in node.outputs}

    def nodes_for(self, outputs: Collection[str]) -> list[ir.Node]:
        """The nodes between the given tensors and `outputs`, in the graph's order."""
        needed, pending = set[ir.Node](), list(outputs)
        while pending:
            if (node := self._makers.get(pending.pop())) and node not in needed:
                needed.add(node)
                pending += [str(value.name) for value in node.inputs if value and value.name not in self._given]
        return [node for node in self._model.graph if node in needed]

    def piece(self, outputs: Collection[str], bypass: str | None = None) -> tuple[ir.Model, Arrays]:
        """The smallest graph that computes `outputs`, and its inputs. The node `bypass` passes its input on."""
        graph = ir.Graph([], [], nodes=[], opset_imports=dict(self._model.opset_imports), name="piece")
        values: dict[str, ir.Value] = {}

        def read(old: ir.Value) -> ir.Value:
            name = FED.format(old.name) if old.name in self._given else str(old.name)
            if name not in values and name in self._values:
                graph.inputs.append(values.setdefault(name, _described(ir.Value(name=name), self._values[name])))
            elif name not in values:
                graph.register_initializer(values.setdefault(name, ir.Value(name=name, const_value=old.const_value)))
            return values[name]

        for node in self.nodes_for(outputs):
            inputs, made = [old and read(old) for old in node.inputs], [ir.Value(name=old.name) for old in node.outputs]
            if node.name == bypass:
                graph.append(ir.node("Identity", inputs[:1], outputs=made, name=node.name))
            else:
                graph.append(
                    ir.node(node.op_type, inputs, node.attributes, domain=node.domain, outputs=made, name=node.name)
                )
            values |= {str(value.name): value for value in made}
        graph.outputs.extend(_described(values[name], self._given[name]) for name in outputs)
        feed = {str(value.name): self._values[str(value.name)] for value in graph.inputs}
        return ir.Model(graph, ir_version=self._model.ir_version), feed

    def open(self, outputs: Collection[str], workspace: Workspace, bypass: str | None = None) -> Session:
        model, feed = self.piece(outputs, bypass)
        save_graph(model, path := workspace.scratch / "piece.onnx")
        inputs = [Port(name=name, runtime_name=name, shape=[], dtype=value.dtype.name) for name, value in feed.items()]
        results = [Port(name=name, runtime_name=name, shape=[], dtype="float32") for name in outputs]
        return open_onnx(path, Interface(inputs=inputs, outputs=results), workspace)

    def run(self, outputs: Collection[str], workspace: Workspace, bypass: str | None = None) -> Arrays:
        with self.open(outputs, workspace, bypass) as session:
            return session.run(self._values)


def _described(value: ir.Value, like: Array) -> ir.Value:
    value.dtype, value.shape = ir.DataType.from_numpy(like.dtype), ir.Shape(like.shape)
    return value
