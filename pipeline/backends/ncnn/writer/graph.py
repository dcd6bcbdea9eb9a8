"""From a whole lowered graph to ncnn's layers and ports."""

from pathlib import Path

import onnx_ir as ir

from paritygate.pipeline._support.errors import ToolError
from paritygate.pipeline.backends.base import NeedsFixedSizes, UnsupportedOperators
from paritygate.pipeline.backends.ncnn.formats import Layer
from paritygate.pipeline.backends.ncnn.pnnx import NO_BATCH_AXIS
from paritygate.pipeline.backends.ncnn.writer.arithmetic import ARITHMETIC
from paritygate.pipeline.backends.ncnn.writer.images import IMAGES
from paritygate.pipeline.backends.ncnn.writer.moves import MOVES
from paritygate.pipeline.backends.ncnn.writer.net import MAX_AXES, Blob, Net, Unwritable, mat_shape, shape_of
from paritygate.pipeline.passes.graphs import WHOLE, constant, load_graph, static_shape
from paritygate.schemas.ports import Interface, Port

_WRITERS = MOVES | ARITHMETIC | IMAGES
_CARRIERS = ("Split", "Noop", "Reshape")


def write(file: Path, interface: Interface) -> tuple[list[Layer], Interface, set[str]]:
    """The layers, the ports, and the names of the layers that compute integers and so must stay in fp32."""
    graph, net, interface = load_graph(file).graph, Net(), interface.model_copy(deep=True)
    for position, (value, port) in enumerate(zip(graph.inputs, interface.inputs, strict=True)):
        if static_shape(value) is None:
            raise NeedsFixedSizes("it needs fixed sizes")
        shape = _bind(port, f"in{position}", value)
        port.dtype = "float32" if value.dtype == ir.DataType.FLOAT else "int32"
        net.layers.append(Layer("Input", port.runtime_name, [], [port.runtime_name], {}))
        net.blobs[value] = Blob(port.runtime_name, tuple(shape), port.dtype == "int32")
    for node in graph:
        if constant(node.outputs[0]) is not None:
            continue
        first = len(net.layers)
        try:
            if node.domain or node.op_type not in _WRITERS or any(one.uses() for one in node.outputs[1:]):
                raise Unwritable
            net.blobs[node.outputs[0]] = _WRITERS[node.op_type](node, net)
        except Unwritable:
            raise UnsupportedOperators([node.op_type], [str(node.name)]) from None
        if node.doc_string == WHOLE:
            net.exact.update(layer.name for layer in net.layers[first:])
    outputs = []
    for position, (value, port) in enumerate(zip(graph.outputs, interface.outputs, strict=True)):
        try:
            outputs.append(net.get(value, _bind(port, f"out{position}", value)))
        except Unwritable:
            raise ToolError(f'it cannot give output "{port.name}"') from None
        port.dtype = "float32"
    layers = net.finished(outputs)
    return layers, interface, _with_carriers(layers, net.exact)


def _with_carriers(layers: list[Layer], exact: set[str]) -> set[str]:
    """Those layers, and the ones that only hand their values on, before or after them."""
    makers, exact = {blob: layer for layer in layers for blob in layer.outputs}, set(exact)
    for layer in layers:
        if layer.type in _CARRIERS and makers[layer.inputs[0]].name in exact:
            exact.add(layer.name)
    for layer in reversed(layers):
        if layer.name in exact:
            exact.update(makers[blob].name for blob in layer.inputs if makers[blob].type in _CARRIERS)
    return exact - {layer.name for layer in layers if not layer.inputs}


def _bind(port: Port, name: str, value: ir.Value) -> list[int]:
    """Gives the port its name and batch axis, and returns the shape of its Mat."""
    shape = shape_of(value)
    has_batch = 1 < len(shape) <= MAX_AXES + 1 and shape[0] == 1
    port.runtime_name, port.batch_index = name, 0 if has_batch else NO_BATCH_AXIS
    return mat_shape(shape)
