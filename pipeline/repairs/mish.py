"""MNN 3.6 does not read the Mish operator of opset 18, though it has its parts."""

import onnx_ir as ir

from paritygate.pipeline.graphs import Edit, operand, rewrite


def apply(model: ir.Model) -> bool:
    return rewrite(model, ["Mish"], _in_parts)


def _in_parts(node: ir.Node, edit: Edit) -> ir.Value:
    return edit.add("Mul", operand(node, 0), edit.add("Tanh", edit.add("Softplus", operand(node, 0))))
