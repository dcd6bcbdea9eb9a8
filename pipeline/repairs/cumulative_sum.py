"""pnnx 20261020 does not read ONNX's CumSum. A product with a triangle of ones is the same."""

import numpy as np
import onnx_ir as ir

from paritygate.pipeline.graphs import Edit, attribute, constant, operand, rewrite

MAX_LENGTH = 2048  # the triangle grows with its square


def apply(model: ir.Model) -> bool:
    return rewrite(model, ["CumSum"], _as_product)


def _as_product(node: ir.Node, edit: Edit) -> ir.Value | None:
    value, axis = operand(node, 0), constant(node.inputs[1])
    if axis is None or value.shape is None or value.dtype != ir.DataType.FLOAT:
        return None
    if not isinstance(length := value.shape[axis.item()], int) or length > MAX_LENGTH:
        return None
    triangle = np.triu(np.ones((length, length), np.float32), attribute(node, "exclusive", 0))
    order = list(range(len(value.shape)))
    order[axis.item()], order[-1] = order[-1], order[axis.item()]
    weights = triangle.T.copy() if attribute(node, "reverse") else triangle
    return edit.transposed(edit.add("MatMul", edit.transposed(value, order), weights), order)
