"""LayerNorm over several axes, with those axes merged."""

import math

import numpy as np
import onnx_ir as ir

from paritygate.pipeline.passes.base import Example, node_pass, weights
from paritygate.pipeline.passes.graphs import Edit, attribute, constant, operand, static_shape


def _over_one_axis(node: ir.Node, edit: Edit) -> ir.Value | None:
    shape, given = static_shape(operand(node, 0)), [constant(value) for value in node.inputs[1:] if value]
    fixed = [array for array in given if array is not None]
    if shape is None or len(fixed) < len(given) or len(axes := shape[attribute(node, "axis", -1) :]) == 1:
        return None
    if len(node.outputs) > 1 or any(math.prod(array.shape[: -len(axes)]) > 1 for array in fixed):
        return None
    rows = edit.reshaped(operand(node, 0), [*shape[: -len(axes)], math.prod(axes)])
    spread = [np.broadcast_to(array.reshape(array.shape[-len(axes) :]), axes).flatten() for array in fixed]
    scale, bias, *_ = *spread, np.zeros_like(spread[0])
    epsilon = attribute(node, "epsilon", 1e-5)
    return edit.reshaped(edit.add("LayerNormalization", rows, scale, bias, axis=-1, epsilon=epsilon), shape)


PASS = node_pass(
    summary="Writes a LayerNorm over several axes as one over a single axis. Fixed sizes only.",
    operators=["LayerNormalization"],
    replacement=_over_one_axis,
    examples=[
        Example(
            "(float[1,2,3,4] x) => (float[1,2,3,4] y) { y = LayerNormalization<axis=1>(x, w, w) }",
            {"w": weights(2, 3, 4)},
        ),
        Example(
            "(float[1,2,3,4] x) => (float[1,2,3,4] y) { y = LayerNormalization<axis=-2>(x, w, b) }",
            {"w": weights(4), "b": weights(3, 1)},
        ),
    ],
)
