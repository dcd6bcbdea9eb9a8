"""Making an ONNX file self-contained, reproducible, and named so that a node leads back to its module."""

import ast
from collections.abc import Mapping
from pathlib import Path

import onnx_ir as ir

from paritygate.pipeline.passes.graphs import infer_shapes, load_graph, save_graph
from paritygate.pipeline.passes.node_names import claim_name
from paritygate.schemas.ports import Interface

_SCOPES, _TRACE = "pkg.torch.onnx.name_scopes", "pkg.torch.onnx.stack_trace"


def tidy_export(source: Path, destination: Path, scope: str, interface: Interface) -> dict[str, str]:
    """Copies an exporter's file with each node named after its module. Returns the stack traces that it takes out."""
    model = load_graph(source)
    traces = {node: node.metadata_props.get(_TRACE) or node.doc_string or "" for node in model.graph}
    for value, port in zip(model.graph.outputs, interface.outputs, strict=False):
        value.name = port.name  # an output that was folded to a constant, such as anchors, has lost its name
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
    finish_graph(model, destination, {port.name: port.shape for port in interface.inputs + interface.outputs})
    return {str(node.name): trace for node, trace in traces.items()}


def finish_graph(model: ir.Model, destination: Path, shapes: Mapping[str, list[int | str]]) -> None:
    """Saves the model with a unique name for each node, those shapes on its ports, and all others inferred."""
    taken: set[str] = set()
    for node in model.graph.all_nodes():
        node.name = claim_name(node.name or node.op_type, taken)
    for value in [*model.graph.inputs, *model.graph.outputs]:
        if value.name in shapes:
            value.shape = ir.Shape(shapes[str(value.name)])
    save_graph(infer_shapes(model), destination)
