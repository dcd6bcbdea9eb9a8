"""Constant folding and shape inference, node by node."""

from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np
import onnx
import onnx_ir as ir
import onnxruntime

from paritygate.pipeline._support.arrays import Array
from paritygate.pipeline.passes.graphs import Edit, attribute, clean, constant, has_branches, static_shape

MIN_OPSET = 18  # ONNX writes its function bodies for this one, and RKNN still reads it
_RANDOM = ("Random", "Bernoulli", "Multinomial")
_MAX_SHAPE_VALUES = 64  # a longer constant is no shape, so shape inference need not see it


def settle_graph(model: ir.Model) -> ir.Model:
    """Brings the graph to opset 18 or later, and folds what is fixed. It changes the model, and returns it."""
    if model.opset_imports[""] < MIN_OPSET:
        _upgrade(model)
    return fold(model)


def fold(model: ir.Model) -> ir.Model:
    """Replaces all that no input changes by constants, and infers every shape. It edits the model, and returns it."""
    for node in model.graph:  # it also visits the nodes that are put in after the current one
        if node.op_type == "If" and (condition := constant(node.inputs[0])) is not None:
            _inline(node, attribute(node, "then_branch" if condition.item() else "else_branch"))
        elif folded := fold_node(node, edit := Edit(node)):
            for old, new in zip(node.outputs, folded, strict=True):
                edit.redirect(old, new)
            model.graph.remove(node, safe=True)
    return clean(model)


def fold_node(node: ir.Node, edit: Edit) -> list[ir.Value] | None:
    """Returns the node's outputs as new constants, or infers their shapes and returns None if they are not fixed."""
    if node.op_type == "Cast" and node.inputs[0] and node.inputs[0].dtype == attribute(node, "to"):
        node.op_type = "Identity"
        node.attributes.clear()
    is_named_constant = node.op_type == "Identity" and node.outputs[0].is_graph_output()
    if not is_named_constant and (arrays := _fixed_outputs(node)) is not None:
        return [edit.weight(array) for array in arrays]
    infer(node)
    return None


def evaluator(node: ir.Node) -> Callable[[Sequence[Array | None]], list[Array]]:
    """A function that runs this one node in ONNX Runtime, on an array for each input that the node has."""
    assert node.graph is not None
    proto = _standalone_proto(node)
    inputs = [
        onnx.helper.make_tensor_value_info(name, _dtype(value).value, None)
        for name, value in zip(proto.input, node.inputs, strict=False)
        if value
    ]
    graph = onnx.helper.make_graph([proto], "alone", inputs, [onnx.ValueInfoProto(name=one) for one in proto.output])
    opset = onnx.helper.make_opsetid("", node.graph.opset_imports[""])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    model = onnx.helper.make_model(graph, opset_imports=[opset], ir_version=10).SerializeToString()
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return lambda arrays: session.run(None, {name: one for name, one in zip(proto.input, arrays, strict=False) if name})


def _fixed_outputs(node: ir.Node) -> list[Array] | None:
    if (
        node.op_type in ("Shape", "Size", "EyeLike")
        and node.inputs[0]
        and (shape := static_shape(node.inputs[0])) is not None
    ):
        if node.op_type == "EyeLike":
            dtype = ir.DataType(attribute(node, "dtype", _dtype(node.inputs[0]))).numpy()
            return [np.eye(shape[0], shape[1], attribute(node, "k", 0), dtype)]
        part = shape[attribute(node, "start") : attribute(node, "end")]
        return [np.array(part if node.op_type == "Shape" else np.prod(shape), np.int64)]
    if node.op_type == "Constant":
        return None if (array := constant(node.outputs[0])) is None else [array]
    arrays = [constant(value) for value in node.inputs]
    varies = any(value and array is None for value, array in zip(node.inputs, arrays, strict=True))
    if varies or node.domain or node.op_type.startswith(_RANDOM) or has_branches(node):
        return None
    try:
        results = evaluator(node)(arrays)
    except Exception:  # ONNX Runtime lacks some operators for some types, and has a class for each of its codes
        return None
    return results if all(isinstance(one, np.ndarray) for one in results) else None


def infer(node: ir.Node) -> None:
    """Gives the node's outputs the types and shapes that follow from its inputs."""
    assert node.graph is not None
    if node.domain or has_branches(node):
        return
    proto, types, data = _standalone_proto(node), {}, dict[str, onnx.TensorProto]()
    for name, value in zip(proto.input, node.inputs, strict=False):
        if value is None:
            continue
        if (array := constant(value)) is not None:
            value.type, value.shape = ir.TensorType(_dtype(value)), ir.Shape(array.shape)
            data |= {name: onnx.numpy_helper.from_array(array, name)} if array.size <= _MAX_SHAPE_VALUES else {}
        types[name] = ir.serde.serialize_value(value).type
    opset = node.graph.opset_imports[""]
    with suppress(onnx.shape_inference.InferenceError, onnx.checker.ValidationError, onnx.defs.SchemaError):
        schema, imports = onnx.defs.get_schema(node.op_type, opset), [onnx.helper.make_opsetid("", opset)]
        found = onnx.shape_inference.infer_node_outputs(schema, proto, types, data, opset_imports=imports)
        for name, value in zip(proto.output, node.outputs, strict=False):
            if name in found:
                value.type = ir.serde.deserialize_type_proto_for_type(found[name]) or value.type
                shape = ir.serde.deserialize_type_proto_for_shape(found[name])
                value.shape = value.shape if shape is None or static_shape(value) is not None else shape


def _standalone_proto(node: ir.Node) -> onnx.NodeProto:
    """The node as a proto, with its inputs and outputs named by their positions."""
    inputs = [f"in{at}" if value else "" for at, value in enumerate(node.inputs)]
    proto = onnx.helper.make_node(node.op_type, inputs, [f"out{at}" for at in range(len(node.outputs))])
    proto.attribute.extend(ir.serde.serialize_attribute(one) for one in node.attributes.values())
    return proto


def _dtype(value: ir.Value) -> ir.DataType:
    array = constant(value)
    return value.dtype or ir.DataType.UNDEFINED if array is None else ir.DataType.from_numpy(array.dtype)


def _inline(node: ir.Node, branch: ir.Graph) -> None:
    assert node.graph is not None
    graph, inner, results, weights = node.graph, list(branch), list(branch.outputs), list(branch.initializers.values())
    branch.outputs.clear()
    branch.initializers.clear()
    branch.remove(inner)
    for weight in weights:
        weight.name = f"{node.name}_{weight.name}"
        graph.register_initializer(weight)
    for old, new in zip(node.outputs, results, strict=True):
        inner.append(passing := ir.node("Identity", [new], name=f"{node.name}_Identity{len(inner)}"))
        passing.outputs[0].name, old.name = old.name, f"{old.name}_replaced"
        old.replace_all_uses_with(passing.outputs[0], replace_graph_outputs=True)
    graph.insert_after(node, inner)
    graph.remove(node, safe=True)


def _upgrade(model: ir.Model) -> None:
    old = model.graph
    model.graph = ir.from_proto(onnx.version_converter.convert_version(ir.to_proto(model), MIN_OPSET)).graph
    model.ir_version = max(model.ir_version, 8)
    model.graph.meta.update(old.meta)
    for before, after in zip(old.inputs, model.graph.inputs, strict=True):
        after.meta.update(before.meta)
