"""A lookup at computed indices, such as RoBERTa's and MPNet's positions, as a product with one-hot rows.

`float_masks` then turns their integers into floats.
"""

import numpy as np
import onnx_ir as ir

from paritygate.pipeline.passes.base import Example, node_pass, weights
from paritygate.pipeline.passes.graphs import Edit, attribute, constant, operand, scalar, static_shape
from paritygate.pipeline.passes.node_names import MOVES

MAX_ROWS = 2048  # fp16 holds every whole number up to here


def _as_product(node: ir.Node, edit: Edit) -> ir.Value | None:
    table, indices = constant(node.inputs[0]), operand(node, 1)
    if table is None or table.ndim != 2 or table.dtype != np.float32 or attribute(node, "axis", 0):
        return None
    if len(table) > MAX_ROWS or not np.isfinite(table).all() or not _is_computed(indices) or indices.shape is None:
        return None
    if len(table) == 1 and (shape := static_shape(indices)) is not None:
        return edit.weight(np.tile(table[0], [*shape, 1]))
    column = edit.along("Unsqueeze", edit.add("Cast", indices, to=ir.DataType.FLOAT.value), len(indices.shape))
    from_the_end = edit.add("Mul", edit.is_positive(edit.add("Neg", column)), scalar(len(table)))
    column = edit.add("Add", column, from_the_end)
    rows = np.arange(len(table), dtype=np.float32).reshape([1] * len(indices.shape) + [-1])
    apart = edit.add("Abs", edit.add("Sub", column, rows))
    return edit.add("MatMul", edit.add("Relu", edit.add("Sub", scalar(1), apart)), table)


def _is_computed(value: ir.Value) -> bool:
    node = value.producer()
    if node is None or node.op_type == "Constant":
        return False
    return node.op_type not in MOVES or _is_computed(operand(node, 0))


PASS = node_pass(
    summary="Writes a lookup at computed indices as a product with one-hot rows. Up to 2,048 rows.",
    operators=["Gather"],
    replacement=_as_product,
    examples=[
        Example(
            "(int64[1,6] n) => (float[1,6,2] y) { places = Sub(n, one) y = Gather(table, places) }",
            {"one": np.array(1, np.int64), "table": weights(5, 2)},
            integers=range(-4, 6),
        ),
    ],
)
