"""MNN 3.6's `a < b` is wrong where both are negative. `b > a` is not."""

import onnx_ir as ir

from paritygate.pipeline.graphs import Edit, operand, rewrite


def apply(model: ir.Model) -> bool:
    return rewrite(model, ["Less"], _turned_round)


def _turned_round(node: ir.Node, edit: Edit) -> ir.Value | None:
    return edit.add("Greater", *reversed(node.inputs)) if operand(node, 0).dtype == ir.DataType.FLOAT else None
