"""LayerNorm over several axes is wrong in pnnx 20261020, and rknn-toolkit2 2.5 fails on it. They are made one axis."""

import math

import numpy as np
import onnx_ir as ir

from paritygate.pipeline.graphs import Edit, attribute, constant, operand, rewrite, static_shape


def apply(model: ir.Model) -> bool:
    return rewrite(model, ["LayerNormalization"], _over_one_axis)


def _over_one_axis(node: ir.Node, edit: Edit) -> ir.Value | None:
    shape, fixed = static_shape(operand(node, 0)), [constant(value) for value in node.inputs[1:] if value]
    weights = [array.ravel() for array in fixed if array is not None]
    if shape is None or len(weights) < len(fixed) or len(axes := shape[attribute(node, "axis", -1) :]) == 1:
        return None
    rows = edit.reshaped(operand(node, 0), [*shape[: -len(axes)], math.prod(axes)])
    scale, bias, *_ = *weights, np.zeros_like(weights[0])
    epsilon = attribute(node, "epsilon", 1e-5)
    return edit.reshaped(edit.add("LayerNormalization", rows, scale, bias, axis=-1, epsilon=epsilon), shape)
