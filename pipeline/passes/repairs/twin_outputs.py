"""One tensor returned twice makes pnnx 20261020 abort, and rknn-toolkit2 2.5 drop an output. The copy is computed."""

import onnx_ir as ir

from paritygate.pipeline.passes.base import NCNN, RKNN, Example, GraphPass
from paritygate.pipeline.passes.graphs import Edit, operand, rewrite


def _repair(model: ir.Model) -> bool:
    return rewrite(model, ["Identity"], _computed)


def _computed(node: ir.Node, edit: Edit) -> ir.Value | None:
    value = operand(node, 0)
    is_twin = value.is_graph_output() and node.outputs[0].is_graph_output() and value.dtype == ir.DataType.FLOAT
    return edit.add("Max", value, value) if is_twin else None


PASS = GraphPass(
    fault="A tensor that is returned twice is lost.",
    needed_by=NCNN | RKNN,
    trigger=["Identity"],
    edit=_repair,
    examples=[
        Example("(float[1,8] x) => (float[1,8] y, float[1,8] twin) { y = Neg(x) twin = Identity(y) }"),
    ],
)
