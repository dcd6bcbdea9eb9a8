"""What an operator costs an emulated CPU, in multiply-adds."""

import math

import onnx_ir as ir

from paritygate.pipeline.passes.graphs import attribute, constant_input, may_use_winograd
from paritygate.pipeline.places.emulator.budget import ANY_VALUE

WINOGRAD = 1 / 3  # of the multiply-adds are left in a 3 × 3 convolution with stride 1


def work_per_value(node: ir.Node) -> float:
    """For each value of the node's first output. A MatMul also costs the length of its rows, which a run shows."""
    weights = constant_input(node, 1)
    if weights is None or node.op_type not in ("Conv", "ConvTranspose", "Gemm", "LSTM", "GRU", "RNN"):
        return ANY_VALUE
    strides = math.prod(attribute(node, "strides", [1]))
    if node.op_type == "Conv":
        return ANY_VALUE + weights[0].size * (WINOGRAD if may_use_winograd(node) else 1)
    if node.op_type == "ConvTranspose":
        return ANY_VALUE + weights[:, 0].size / attribute(node, "group", 1) / strides
    if node.op_type == "Gemm":
        return ANY_VALUE + weights.shape[attribute(node, "transB", 0)]
    hidden = attribute(node, "hidden_size", 1)
    return ANY_VALUE + weights.shape[1] / hidden * (weights.shape[2] + hidden)
