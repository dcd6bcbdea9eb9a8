"""Gather at constant indices, and Tile, as slices and a concatenation."""

import numpy as np
import onnx_ir as ir

from paritygate.pipeline.passes.base import Example, GraphPass, integers
from paritygate.pipeline.passes.graphs import Edit, attribute, constant, operand, rewrite

MAX_PIECES = 256


def _repair(model: ir.Model) -> bool:
    return rewrite(model, ["Gather"], _picked) | rewrite(model, ["Tile"], _repeated)


def _picked(node: ir.Node, edit: Edit) -> ir.Value | None:
    value, indices, axis = operand(node, 0), constant(node.inputs[1]), attribute(node, "axis", 0)
    if not _is_computed_float(value) or indices is None or indices.ndim > 1 or not indices.size:
        return None
    if not indices.ndim:  # `x[0]` on a batch of one, which pnnx makes an unbind
        is_whole_batch = axis == 0 and value.shape is not None and value.shape[0] == 1
        return edit.along("Squeeze", value, 0) if is_whole_batch else None
    runs = np.split(indices, np.flatnonzero((np.diff(indices) != 1) | (indices[1:] == 0)) + 1)
    if len(runs) > MAX_PIECES:
        return None
    pieces = [edit.sliced(value, axis, run[0], run[-1] + 1 or np.iinfo(np.int64).max) for run in runs]
    return edit.add("Concat", *pieces, axis=axis) if len(pieces) > 1 else pieces[0]


def _repeated(node: ir.Node, edit: Edit) -> ir.Value | None:
    value, counts = operand(node, 0), constant(node.inputs[1])
    if not _is_computed_float(value) or counts is None or not all(0 < count <= MAX_PIECES for count in counts):
        return None
    for axis, count in enumerate(counts.tolist()):
        value = edit.add("Concat", *[value] * count, axis=axis) if count > 1 else value
    return value


def _is_computed_float(value: ir.Value) -> bool:
    return value.dtype == ir.DataType.FLOAT and constant(value) is None


PASS = GraphPass(
    summary="Writes `x[:, [2, 1, 0]]`, `x[0]` and `repeat` as slices that are joined. Up to 256 pieces.",
    trigger=["Gather", "Tile"],
    edit=_repair,
    examples=[
        Example(
            "(float[1,4,2] x) => (float[1,6,2] y) { y = Gather<axis=1>(x, i) }", {"i": integers(3, -2, -1, 0, 1, -4)}
        ),
        Example("(float[1,4,2] x) => (float[4,2] y) { y = Gather(x, i) }", {"i": np.array(-1, np.int64)}),
        Example("(float[1,2,2] x) => (float[1,4,6] y) { y = Tile(x, counts) }", {"counts": integers(1, 2, 3)}),
    ],
)
