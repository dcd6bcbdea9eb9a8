"""MNN 3.6's `a < b` is wrong where both are negative. `b > a` is not."""

import onnx_ir as ir

from paritygate.pipeline.passes.base import MNN, Example, GraphPass
from paritygate.pipeline.passes.graphs import Edit, operand, rewrite


def _repair(model: ir.Model) -> bool:
    return rewrite(model, ["Less"], _as_greater)


def _as_greater(node: ir.Node, edit: Edit) -> ir.Value | None:
    return edit.add("Greater", *reversed(node.inputs)) if operand(node, 0).dtype == ir.DataType.FLOAT else None


PASS = GraphPass(
    fault="`a < b` is wrong where both are negative.",
    needed_by=MNN,
    trigger=["Less"],
    edit=_repair,
    examples=[
        Example("(float[1,8] a, float[1,8] b) => (bool[1,8] y) { y = Less(a, b) }"),
    ],
)
