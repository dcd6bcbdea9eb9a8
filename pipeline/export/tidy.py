"""Making an ONNX file self-contained, reproducible, and named so that a node leads back to its module."""

import ast
from collections.abc import Mapping
from pathlib import Path

import onnx_ir as ir

from paritygate.pipeline.graphs import infer_shapes, load_graph, save_graph

_SCOPES = "pkg.torch.onnx.name_scopes"


def tidy_export(source: Path, destination: Path, scope: str, shapes: Mapping[str, list[int | str]]) -> None:
    model = load_graph(source)
    for node in model.graph.all_nodes():
        if _SCOPES in node.metadata_props:  # dynamo: name the node as the TorchScript exporter would
            modules = [name for name in ast.literal_eval(node.metadata_props[_SCOPES])[:-1] if name]
            node.name = f"/{modules[-1] if modules else scope}/{node.op_type}".replace(f"/{scope}.", f"/{scope}/", 1)
        node.name = (node.name or "").removeprefix(f"/{scope}")
        node.doc_string = None
        node.metadata_props.clear()  # stack traces with absolute paths
        for value in node.outputs:
            value.metadata_props.clear()
            if not value.is_graph_output() and value.name:
                value.name = value.name.removeprefix(f"/{scope}")
    model.graph.metadata_props.clear()
    for value in [*model.graph.inputs, *model.graph.initializers.values()]:
        value.metadata_props.clear()
    finish_graph(model, destination, shapes)


def finish_graph(model: ir.Model, destination: Path, shapes: Mapping[str, list[int | str]]) -> None:
    taken: set[str] = set()
    for node in model.graph.all_nodes():
        base = name = node.name or node.op_type
        copies = 0
        while name in taken:
            copies += 1
            name = f"{base}_{copies}"
        node.name = name
        taken.add(name)
    for value in [*model.graph.inputs, *model.graph.outputs]:
        if value.name in shapes:
            value.shape = ir.Shape(shapes[str(value.name)])
    save_graph(infer_shapes(model), destination)
