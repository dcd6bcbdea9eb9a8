"""Using the ranges that a quantised model came with. In its float form, each is a Clip."""

import numpy as np
import onnx_ir as ir

from paritygate.pipeline._support.arrays import Array
from paritygate.pipeline.backends.int8 import Kernels
from paritygate.pipeline.passes.graphs import constant_input, operand
from paritygate.pipeline.quantize.equalization import is_dynamic
from paritygate.pipeline.quantize.products import Product
from paritygate.pipeline.quantize.statistics import Statistics

_KEEP_THE_RANGE = ("Reshape", "Flatten", "Transpose", "Squeeze", "Unsqueeze", "Identity", "Slice", "MaxPool")


def use_learned_ranges(product: Product, seen: Statistics, kernels: Kernels) -> None:
    """Puts the range of the Clip before the product, and of the one after it, in the place of those that were seen."""
    if is_dynamic(product, kernels):
        return
    before = operand(product.node, 0).producer()
    while before and before.op_type in _KEEP_THE_RANGE:
        before = operand(before, 0).producer()
    after = _only_user(product.next_bias[0])
    if after and after.op_type == "Relu":
        after = _only_user(after.outputs[0])
    for halves, clip in (seen.inputs, before), (seen.outputs, after):
        if (bounds := _bounds(clip)) is not None:
            halves.update({half: np.broadcast_to(bounds, one.shape) for half, one in halves.items()})


def _only_user(value: ir.Value) -> ir.Node | None:
    return value.consumers()[0] if len(value.consumers()) == 1 and not value.is_graph_output() else None


def _bounds(node: ir.Node | None) -> Array | None:
    if not node or node.op_type != "Clip":
        return None
    low, high = constant_input(node, 1), constant_input(node, 2)
    if low is None or high is None or max(-low, high) >= np.finfo(np.float32).max:  # which stands for no bound
        return None
    return np.array([low, high], np.float32).reshape(2, 1)
