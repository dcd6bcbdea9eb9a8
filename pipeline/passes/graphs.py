"""Loading, inspecting and editing ONNX graphs with onnx-ir."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir
from onnx_ir.passes import common

from paritygate.pipeline._support.arrays import Array
from paritygate.pipeline._support.errors import UserError
from paritygate.schemas.ports import Port

MAX_GRAPH_BYTES = 2**31 - 2**24  # protobuf's limit, less room for the graph itself
# In the `meta` of a graph input: its layout, which ONNX does not say, and how a repair has reordered its axes.
LAYOUT_KEY, AXES_KEY = "layout", "axes"
SAMPLES_KEY = "samples"  # in a graph's `meta`: the inputs on which its values are to fit into fp16, if they are to
WHOLE = "whole numbers"  # the doc string of a node that computes them in float, and so must not be rounded to fp16


def load_graph(path: Path) -> ir.Model:
    """The model with its weights in memory, wherever the file keeps them."""
    return ir.external_data.load_to_model(ir.load(path, format="protobuf"))


def save_graph(model: ir.Model, path: Path) -> None:
    """Writes the model as one file. It raises UserError past protobuf's limit."""
    size = sum(value.const_value.nbytes for value in model.graph.initializers.values() if value.const_value)
    if size > MAX_GRAPH_BYTES:
        raise UserError(f"The model's weights take {size / 2**30:.1f} GiB, past the limit of 2 GiB. Split the model.")
    path.unlink(missing_ok=True)
    ir.save(model, path, format="protobuf")


def infer_shapes(model: ir.Model) -> ir.Model:
    return common.ShapeInferencePass(check_type=False, strict_mode=False)(model).model


def forget_shapes(model: ir.Model) -> None:
    """Drops the shapes of computed values, so that they can be inferred again from new inputs."""
    for node in model.graph:
        for value in node.outputs:
            rank = len(value.shape) if value.shape is not None and value.is_graph_output() else None
            value.shape = None if rank is None else ir.Shape([None] * rank)


def clean(model: ir.Model) -> ir.Model:
    """Drops what an edit left unused, sorts the nodes, and gives new values their names and shapes."""
    common.RemoveUnusedNodesPass()(model)
    for node in nodes(model, "LSTM"):  # MNN 3.6's converter crashes on one that lacks an output, even an unused one
        node.resize_outputs(3)
        for position, value in enumerate(node.outputs):
            value.name = value.name or f"{node.name}_unused{position}"
    for step in common.TopologicalSortPass(), common.NameFixPass():
        step(model)
    return infer_shapes(model)


def nodes(model: ir.Model, *op_types: str) -> Iterator[ir.Node]:
    """The graph's nodes of those standard operators. The graph may be edited meanwhile."""
    return iter([node for node in model.graph if node.op_type in op_types and not node.domain])


def constant(value: ir.Value | None) -> Array | None:
    """The value's array if it is a constant, and otherwise None."""
    if value is None:
        return None
    producer = value.producer()
    if producer and producer.op_type == "Identity":  # the TorchScript exporter shares equal weights this way
        return constant(producer.inputs[0])
    tensor = ir.convenience.get_const_tensor(value)
    return None if tensor is None else tensor.numpy()


def constant_input(node: ir.Node, position: int) -> Array | None:
    """The array of the node's input at that position, or None if it is absent or no constant."""
    return constant(node.inputs[position]) if position < len(node.inputs) else None


def attribute(node: ir.Node, name: str, default: Any = None) -> Any:
    return node.attributes[name].value if name in node.attributes else default


def operand(node: ir.Node, position: int) -> ir.Value:
    value = node.inputs[position]
    assert value is not None
    return value


def data_operands(node: ir.Node) -> list[tuple[int, ir.Value]]:
    """The node's float inputs with their positions, without settings such as a resize's scales."""
    count = 1 if node.op_type in ("Resize", "Upsample", "Pow", "Dropout", "Shape", "Size") else len(node.inputs)
    return [(at, value) for at, value in enumerate(node.inputs[:count]) if value and is_float(value)]


def may_use_winograd(node: ir.Node) -> bool:
    """Whether it is a 3 × 3 convolution that a runtime may compute by Winograd's method, with larger inner values."""
    weights = constant_input(node, 1) if node.op_type == "Conv" else None
    is_dense = weights is not None and weights.shape[2:] == (3, 3) and weights.shape[1] >= 8
    return is_dense and set(attribute(node, "strides", [1])) == {1}


def is_float(value: ir.Value) -> bool:
    fixed = constant(value) if value.dtype is None else None
    return value.dtype == ir.DataType.FLOAT if fixed is None else fixed.dtype == np.float32


def static_shape(value: ir.Value) -> list[int] | None:
    """The value's shape, if every length is known."""
    known = value.shape is not None and all(isinstance(length, int) for length in value.shape)
    return [int(length) for length in value.shape] if known else None  # type: ignore[arg-type,union-attr]


def has_dynamic_input(model: ir.Model) -> bool:
    return any(static_shape(value) is None for value in model.graph.inputs)


def has_branches(node: ir.Node) -> bool:
    """Whether it holds graphs of its own, as If and Loop do."""
    return any(one.type == ir.AttributeType.GRAPH for one in node.attributes.values())


def batch_of(model: ir.Model) -> Any:
    """The length of the first input's first axis."""
    return next(iter(model.graph.inputs[0].shape or ()), 1)


def scalar(number: float) -> Array:
    return np.array(number, np.float32)


def serialized(model: ir.Model) -> bytes:
    return ir.to_proto(model).SerializeToString()


def mark_layouts(model: ir.Model, ports: Sequence[Port]) -> None:
    """Notes each input's layout in its `meta`, for the passes that need it."""
    layouts = {port.name: port.layout for port in ports}
    for value in model.graph.inputs:
        value.meta[LAYOUT_KEY] = layouts[str(value.name)]


def computed_from_inputs(model: ir.Model) -> dict[ir.Value, None]:
    """The inputs, and every value that depends on their contents, in the graph's order."""
    varying = dict.fromkeys(value for value in model.graph.inputs if value.const_value is None)
    for node in model.graph:
        if node.op_type != "Shape" and (has_branches(node) or any(value in varying for value in node.inputs)):
            varying |= dict.fromkeys(value for value in node.outputs if value.name)
    return varying


def leads_to_a_layer(start: ir.Node) -> bool:
    """Whether the node's result reaches a later convolution or matrix product."""
    reached = set(start.outputs)
    for node in start.graph or ():
        if node.op_type != "Shape" and reached.intersection(node.inputs):
            if node.op_type in ("Conv", "Gemm", "MatMul"):
                return True
            reached.update(node.outputs)
    return False


class Edit:
    """Builds the nodes that replace one node. They take its name, so that a diagnosis still finds its module."""

    def __init__(self, node: ir.Node) -> None:
        assert node.graph is not None
        self._node, self._graph, self._count = node, node.graph, 0
        self.made: list[ir.Node] = []

    def _name(self, what: str) -> str:
        self._count += 1
        return f"{self._node.name}_{what}{self._count}"

    def add(self, op_type: str, *inputs: ir.Value | Array | None, **attributes: Any) -> ir.Value:
        return self.add_node(op_type, inputs, attributes, 1).outputs[0]

    def add_node(
        self, op_type: str, inputs: Sequence[ir.Value | Array | None], attributes: Mapping[str, Any], outputs: int
    ) -> ir.Node:
        values = [self.weight(item) if isinstance(item, np.ndarray) else item for item in inputs]
        new = ir.node(op_type, values, attributes, num_outputs=outputs, name=self._name(op_type))
        for position, value in enumerate(new.outputs):
            value.name = f"{new.name}_output{position or ''}"
        self._graph.insert_before(self._node, new)
        self.made.append(new)
        return new

    def reshaped(self, value: ir.Value, shape: list[int]) -> ir.Value:
        return value if static_shape(value) == shape else self.add("Reshape", value, np.array(shape, np.int64))

    def transposed(self, value: ir.Value, order: list[int]) -> ir.Value:
        return value if order == sorted(order) else self.add("Transpose", value, perm=order)

    def sliced(self, value: ir.Value, axis: int, start: int, end: int) -> ir.Value:
        return self.add("Slice", value, *(np.array([one], np.int64) for one in (start, end, axis, 1)))

    def along(self, op_type: str, value: ir.Value, *axes: int, **attributes: Any) -> ir.Value:
        """Adds an operator along axes, which are an attribute or an input as the graph's opset wants."""
        if self._graph.opset_imports[""] < (13 if op_type in ("ReduceSum", "Squeeze", "Unsqueeze") else 18):
            return self.add(op_type, value, axes=list(axes), **attributes)
        return self.add(op_type, value, np.array(axes, np.int64), **attributes)

    def is_positive(self, value: ir.Value) -> ir.Value:
        """1 where the value is above zero and 0 elsewhere, in float."""
        return self.add("Ceil", self.add("Clip", value, scalar(0), scalar(1)))

    def is_finite(self, value: ir.Value) -> ir.Value:
        """0 for an infinity and 1 for a number. Four square roots bring any number down to 256."""
        root = self.add("Abs", value)
        for _ in range(4):
            root = self.add("Sqrt", root)
        return self.is_positive(self.add("Sub", scalar(300), root))

    def weight(self, array: Array) -> ir.Value:
        name = self._name("constant")
        while name in self._graph.initializers:
            name = self._name("constant")
        tensor = ir.tensor(array, name=name)
        value = ir.Value(name=name, type=ir.TensorType(tensor.dtype), shape=ir.Shape(array.shape), const_value=tensor)
        self._graph.register_initializer(value)
        return value

    def replace_with(self, value: ir.Value) -> None:
        self.redirect(self._node.outputs[0], value)
        self._graph.remove(self._node, safe=True)

    def redirect(self, old: ir.Value, value: ir.Value) -> None:
        """Makes whatever used `old` use `value`. A graph's output keeps its name."""
        if old.is_graph_output():
            value = self.add("Identity", value) if value.uses() or value.producer() is None else value
            value.name, old.name = old.name, f"{old.name}_replaced"
        if value.shape is None or old.is_graph_output():  # the next edit may need it before shapes are inferred
            value.type, value.shape = old.type, old.shape
        old.replace_all_uses_with(value, replace_graph_outputs=True)


Replacement = Callable[[ir.Node, Edit], ir.Value | None]


def rewrite(model: ir.Model, op_types: Sequence[str], replacement: Replacement) -> bool:
    """Replaces each node of those operators by the value that `replacement` returns, or keeps it if that is None.

    Returns whether any node was replaced.
    """
    changed = False
    for node in nodes(model, *op_types):
        edit = Edit(node)
        if (value := replacement(node, edit)) is not None:
            edit.replace_with(value)
            changed = True
    return changed


def fix_inputs(model: ir.Model, size: Mapping[str, int]) -> ir.Model:
    """Gives the inputs' named dimensions those lengths, and infers all other shapes again."""
    for value in model.graph.inputs:
        value.shape = ir.Shape([size.get(str(length), length) for length in value.shape or ()])
    forget_shapes(model)
    return infer_shapes(model)
