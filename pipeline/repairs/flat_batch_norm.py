"""BatchNorm over flattened tokens, as in LeViT, makes pnnx 20261020 take the tokens for a batch."""

import numpy as np
import onnx_ir as ir

from paritygate.pipeline.graphs import Edit, attribute, batch_of, constant, operand, rewrite, static_shape


def apply(model: ir.Model) -> bool:
    def in_arithmetic(node: ir.Node, edit: Edit) -> ir.Value | None:
        shape = static_shape(operand(node, 0))
        fixed = [array for value in node.inputs[1:] if (array := constant(value)) is not None]
        if shape is None or len(shape) != 2 or shape[0] == batch_of(model) or len(fixed) < 4:
            return None
        weight, bias, mean, variance = (array[None] for array in fixed)
        gain = weight / np.sqrt(variance + np.float32(attribute(node, "epsilon", 1e-5)))
        return edit.add("Add", edit.add("Mul", operand(node, 0), gain), bias - mean * gain)

    return rewrite(model, ["BatchNormalization"], in_arithmetic)
