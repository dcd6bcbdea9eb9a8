"""One tensor returned twice makes pnnx 20261020 abort, and rknn-toolkit2 2.5 drop an output. The copy is computed."""

import onnx_ir as ir

from paritygate.pipeline.graphs import Edit, operand, rewrite


def apply(model: ir.Model) -> bool:
    return rewrite(model, ["Identity"], _computed)


def _computed(node: ir.Node, edit: Edit) -> ir.Value | None:
    value = operand(node, 0)
    is_twin = value.is_graph_output() and node.outputs[0].is_graph_output() and value.dtype == ir.DataType.FLOAT
    return edit.add("Max", value, value) if is_twin else None
