"""BatchNorm over flattened tokens, as in LeViT, as plain arithmetic."""

import numpy as np
import onnx_ir as ir

from paritygate.pipeline.passes.base import Example, GraphPass, floats, integers, weights
from paritygate.pipeline.passes.graphs import Edit, attribute, batch_of, constant, operand, rewrite, static_shape


def _repair(model: ir.Model) -> bool:
    def in_arithmetic(node: ir.Node, edit: Edit) -> ir.Value | None:
        shape = static_shape(operand(node, 0))
        fixed = [array for value in node.inputs[1:] if (array := constant(value)) is not None]
        if shape is None or len(shape) != 2 or shape[0] == batch_of(model) or len(fixed) < 4 or len(node.outputs) > 1:
            return None
        weight, bias, mean, variance = (array[None] for array in fixed)
        gain = weight / np.sqrt(variance + np.float32(attribute(node, "epsilon", 1e-5)))
        return edit.add("Add", edit.add("Mul", operand(node, 0), gain), bias - mean * gain)

    return rewrite(model, ["BatchNormalization"], in_arithmetic)


PASS = GraphPass(
    summary="Writes a BatchNorm over flattened tokens as a product and a sum.",
    trigger=["BatchNormalization"],
    edit=_repair,
    examples=[
        Example(
            """(float[1,3,2] x) => (float[1,3,2] y) {
                rows = Reshape(x, flat) n = BatchNormalization(rows, w, w, w, variance) y = Reshape(n, whole)
            }""",
            {"flat": integers(3, 2), "whole": integers(1, 3, 2), "w": weights(2), "variance": floats(0.5, 2)},
        ),
    ],
)
