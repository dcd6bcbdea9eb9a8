"""The layers that compute: elementwise ones, reductions and matrix products."""

import math
from collections.abc import Callable

import numpy as np
import onnx_ir as ir

from paritygate.pipeline.backends.ncnn.writer.moves import expanded
from paritygate.pipeline.backends.ncnn.writer.net import (
    MAX_AXES,
    Blob,
    Net,
    Unwritable,
    mat_shape,
    mat_shape_with_axis,
    shape_of,
    tagged,
    untagged,
)
from paritygate.pipeline.passes.graphs import attribute, constant, constant_input
from paritygate.pipeline.passes.repairs.many_axes import merged_for_broadcast

_UNARY = {"Abs": 0, "Neg": 1, "Floor": 2, "Ceil": 3, "Sqrt": 5, "Exp": 7, "Log": 8, "Sin": 9, "Cos": 10, "Tan": 11}
_UNARY |= {"Asin": 12, "Acos": 13, "Atan": 14}
# The code of each, and that with its operands the other way round.
_BINARY = {
    "Add": (0, 0),
    "Sub": (1, 7),
    "Mul": (2, 2),
    "Div": (3, 8),
    "Max": (4, 4),
    "Min": (5, 5),
    "Pow": (6, 9),
}
_REDUCTIONS = {"ReduceSum": 0, "ReduceMean": 3, "ReduceMax": 4, "ReduceMin": 5}
# The layer, and the attributes that are its settings, with ONNX's defaults.
_ACTIVATIONS: dict[str, tuple[str, dict[str, float]]] = {
    "Relu": ("ReLU", {}),
    "LeakyRelu": ("ReLU", {"alpha": 0.01}),
    "Sigmoid": ("Sigmoid", {}),
    "Tanh": ("TanH", {}),
    "Erf": ("Erf", {}),
    "HardSigmoid": ("HardSigmoid", {"alpha": 0.2, "beta": 0.5}),
}


def _unary(node: ir.Node, net: Net) -> Blob:
    blob = net.get(node.inputs[0])
    if node.op_type in _UNARY:
        return net.add("UnaryOp", [blob], blob.shape, {0: _UNARY[node.op_type]})
    kind, names = _ACTIVATIONS[node.op_type]
    return net.add(kind, [blob], blob.shape, dict(enumerate(float(attribute(node, *one)) for one in names.items())))


def _clip(node: ir.Node, net: Net) -> Blob:
    blob, low, high = net.get(node.inputs[0]), constant_input(node, 1), constant_input(node, 2)
    if low is None or high is None:
        raise Unwritable
    ends = np.nan_to_num(np.array([low.item(), high.item()], np.float32))  # ncnn reads `inf` as 0
    return net.add("Clip", [blob], blob.shape, dict(enumerate(ends.tolist())))


def _binary(node: ir.Node, net: Net) -> Blob:
    shape, codes = shape_of(node.outputs[0]), _BINARY[node.op_type]
    for side in 1, 0:
        if (number := constant(node.inputs[side])) is not None and number.size == 1 and np.isfinite(number).all():
            blob = net.get(node.inputs[1 - side])
            return net.add("BinaryOp", [blob], blob.shape, {0: codes[1 - side], 1: 1, 2: float(number.item())})
    left, right = ([1] * (len(shape) - len(one)) + one for one in map(shape_of, node.inputs))
    if left == right:
        views = [list(net.blobs[next(one for one in node.inputs if one in net.blobs)].shape)] * 2
    elif len(shape) <= MAX_AXES:
        views = [one[len(one) - len(mat_shape(shape)) :] for one in (left, right)]
    else:
        views = list(merged_for_broadcast(left, right))
    if len(views[0]) > MAX_AXES:
        blobs = [net.view(expanded(net, value, shape), [math.prod(shape)]) for value in node.inputs]
    else:
        blobs = [net.get(value, view) for value, view in zip(node.inputs, views, strict=True)]
    return net.add("BinaryOp", blobs, np.broadcast_shapes(*(one.shape for one in blobs)), {0: codes[0]})


def _reduction(node: ir.Node, net: Net) -> Blob:
    shape, blob = shape_of(node.inputs[0]), net.get(node.inputs[0])
    if (axes := constant_input(node, 1)) is None:
        raise Unwritable
    for given in axes.tolist():
        view, axis = mat_shape_with_axis(shape, given)
        source, view[axis], shape[given] = net.view(blob, view), 1, 1
        blob = net.add("Reduction", [source], view, {0: _REDUCTIONS[node.op_type], 1: 0, 3: [axis], 4: 1, 5: 1})
    return blob


def _softmax(node: ir.Node, net: Net) -> Blob:
    view, axis = mat_shape_with_axis(shape_of(node.inputs[0]), attribute(node, "axis", -1))
    return net.add("Softmax", [net.get(node.inputs[0], view)], view, {0: axis, 1: 1})


def _layer_norm(node: ir.Node, net: Net) -> Blob:
    *rows, width = shape_of(node.inputs[0])
    scale, bias, view = constant_input(node, 1), constant_input(node, 2), [math.prod(rows), width]
    if scale is None or scale.size != width or attribute(node, "axis", -1) not in (-1, len(rows)):
        raise Unwritable
    weights = [untagged(scale), untagged(np.zeros(width) if bias is None else bias)]
    settings = {0: width, 1: float(attribute(node, "epsilon", 1e-5)), 2: 1}
    return net.add("LayerNorm", [net.get(node.inputs[0], view)], view, settings, weights)


def _product(node: ir.Node, net: Net) -> Blob:
    left, right = map(shape_of, node.inputs)
    left, right = left if len(left) > 1 else [1, *left], right if len(right) > 1 else [*right, 1]
    inner, columns, weights = *right[-2:], constant(node.inputs[1])
    if weights is not None and weights.size == inner * columns:
        rows = [count] if (count := math.prod(left[:-1])) > 1 else []
        source, stored = net.get(node.inputs[0], [*rows, inner]), tagged(weights.reshape(inner, columns).T)
        return net.add("InnerProduct", [source], [*rows, columns], {0: columns, 1: 0, 2: weights.size}, [stored])
    batch = list(np.broadcast_shapes(tuple(left[:-2]), tuple(right[:-2])))
    stack = [math.prod(batch)] * (math.prod(batch) > 1)
    blobs = [
        net.view(
            net.get(value)
            if math.prod(shape[:-2]) == math.prod(batch)
            else expanded(net, value, batch + shape[-2:], shape),
            stack + shape[-2:],
        )
        for value, shape in zip(node.inputs, (left, right), strict=True)
    ]
    return net.add("MatMul", blobs, [*stack, left[-2], columns])


ARITHMETIC: dict[str, Callable[[ir.Node, Net], Blob]] = {
    **dict.fromkeys([*_UNARY, *_ACTIVATIONS], _unary),
    **dict.fromkeys(_BINARY, _binary),
    **dict.fromkeys(_REDUCTIONS, _reduction),
    "Clip": _clip,
    "Softmax": _softmax,
    "LayerNormalization": _layer_norm,
    "MatMul": _product,
}
