"""A cumulative sum, by adding the values to themselves shifted by 1, 2, 4 and so on."""

import numpy as np
import onnx_ir as ir

from paritygate.pipeline.passes.base import Example, node_pass
from paritygate.pipeline.passes.graphs import Edit, attribute, constant, operand, scalar


def _as_shifted_sums(node: ir.Node, edit: Edit) -> ir.Value | None:
    value, given = operand(node, 0), constant(node.inputs[1])
    if given is None or value.shape is None or value.dtype != ir.DataType.FLOAT:
        return None
    axis, reverse = int(given.item()) % len(value.shape), attribute(node, "reverse")
    if not isinstance(length := value.shape[axis], int):
        return None

    def shifted(values: ir.Value, step: int, adding: bool) -> ir.Value:
        """Each value plus, or else replaced by, the one `step` places before it. The first ones have none before."""
        early, late = (0, length - step), (step, length)
        moved = edit.sliced(values, axis, *(late if reverse else early))
        first = edit.sliced(values, axis, *((length - step, length) if reverse else (0, step)))
        if adding:
            moved = edit.add("Add", moved, edit.sliced(values, axis, *(early if reverse else late)))
        else:
            first = edit.add("Mul", edit.is_positive(first), scalar(0))
        return edit.add("Concat", *((moved, first) if reverse else (first, moved)), axis=axis)

    if attribute(node, "exclusive"):
        value = shifted(value, 1, adding=False) if length > 1 else edit.add("Mul", edit.is_positive(value), scalar(0))
    for power in range((length - 1).bit_length()):
        value = shifted(value, 2**power, adding=True)
    return value


PASS = node_pass(
    summary="Writes `CumSum` as shifted sums. The axis must have a fixed length.",
    operators=["CumSum"],
    replacement=_as_shifted_sums,
    examples=[
        Example("(float[1,3,7] x) => (float[1,3,7] y) { y = CumSum(x, axis) }", {"axis": np.array(-1, np.int64)}),
        Example(
            "(float[1,3,7] x) => (float[1,3,7] y) { y = CumSum<reverse=1>(x, axis) }", {"axis": np.array(1, np.int64)}
        ),
        Example(
            "(float[1,3,7] x) => (float[1,3,7] y) { y = CumSum<exclusive=1>(x, axis) }", {"axis": np.array(1, np.int64)}
        ),
        Example(
            "(float[1,3,7] x) => (float[1,3,7] y) { y = CumSum<exclusive=1, reverse=1>(x, axis) }",
            {"axis": np.array(2, np.int64)},
        ),
    ],
)
