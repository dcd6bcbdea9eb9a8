"""Tensors of more than four axes beside the batch, as in Swin's and MobileViT's windows.

Where a wide tensor is reshaped to a narrow one, the same values are computed through views of at most four axes.
"""

import math
from collections.abc import Iterator
from itertools import groupby

import numpy as np
import onnx_ir as ir

from paritygate.pipeline.passes.base import Example, GraphPass, integers, weights
from paritygate.pipeline.passes.graphs import Edit, attribute, batch_of, constant, nodes, operand, rewrite, static_shape

MAX_AXES = 4
_VIEWS = ("Reshape", "Squeeze", "Unsqueeze", "Flatten")
_ARITHMETIC = ("Add", "Sub", "Mul", "Div")


def _repair(model: ir.Model) -> bool:
    if all(_fits(node, [batch_of(model)]) for node in nodes(model, "Reshape")):
        return False  # pnnx has better layers for what it can hold, such as a channel shuffle
    return rewrite(model, [*_VIEWS, "Gather"], _Narrowing().from_wide)


def _fits(reshape: ir.Node, batch: list[int]) -> bool:
    before, after = (static_shape(value) or batch for value in (operand(reshape, 0), reshape.outputs[0]))
    return len(after) - (before[:1] == after[:1] == batch) <= MAX_AXES


class _Narrowing:
    def __init__(self) -> None:
        self._made: dict[ir.Value, ir.Value] = {}

    def from_wide(self, node: ir.Node, edit: Edit) -> ir.Value | None:
        result, shape = node.outputs[0], static_shape(node.outputs[0])
        if shape is None or _is_wide(result) or not _is_wide(operand(node, 0)):
            return None
        values = self._computed(node, result, edit)
        return None if values is None or values is node.inputs[0] else edit.reshaped(values, shape)

    def _values(self, value: ir.Value, edit: Edit) -> ir.Value:
        """The same values in the same order, in whatever shape."""
        if not _is_wide(value) or (node := value.producer()) is None:
            return value
        if value not in self._made:
            self._made[value] = self._computed(node, value, edit) or value
        return self._made[value]

    def _view(self, value: ir.Value, shape: list[int], edit: Edit) -> ir.Value:
        fixed = constant(value)
        return edit.reshaped(self._values(value, edit), shape) if fixed is None else edit.weight(fixed.reshape(shape))

    def _computed(self, node: ir.Node, result: ir.Value, edit: Edit) -> ir.Value | None:
        if not node.inputs or (shape := static_shape(source := operand(node, 0))) is None:
            return None
        if node.op_type in _VIEWS:
            return self._values(source, edit)
        if node.op_type == "Transpose" and (order := attribute(node, "perm")):
            values = self._values(source, edit)
            for view in swaps(shape, list(order)):
                values = edit.transposed(edit.reshaped(values, view), [0, 2, 1, 3])
            return values
        if piece := _piece(node, result, shape):
            axis, taken = piece
            view = [math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])]
            return edit.sliced(self._view(source, view, edit), 1, taken.start, taken.stop)
        if node.op_type in _ARITHMETIC and (other := static_shape(operand(node, 1))) is not None:
            views = zip((source, operand(node, 1)), merged_for_broadcast(shape, other), strict=True)
            return edit.add(node.op_type, *(self._view(value, view, edit) for value, view in views))
        return None


def _is_wide(value: ir.Value) -> bool:
    return len(static_shape(value) or ()) > MAX_AXES


def swaps(shape: list[int], order: list[int]) -> Iterator[list[int]]:
    """A transpose as a series of four-axis shapes: reshape to each in turn, and swap its middle axes."""
    now, wanted = [axis for axis, length in enumerate(shape) if length > 1], [one for one in order if shape[one] > 1]
    for place, axis in enumerate(wanted):
        if (start := now.index(axis)) > place:
            end = start + 1
            while end < len(now) and now[end] == wanted[place + end - start]:
                end += 1
            blocks = now[:place], now[place:start], now[start:end], now[end:]
            yield [math.prod(shape[one] for one in block) for block in blocks]
            now = blocks[0] + blocks[2] + blocks[1] + blocks[3]


def _piece(node: ir.Node, result: ir.Value, shape: list[int]) -> tuple[int, range] | None:
    """The axis, and the neighbouring indices along it, that a split, a slice or a single index takes."""
    axis, given = attribute(node, "axis", 0) % len(shape), [constant(value) for value in node.inputs[1:]]
    numbers = [int(one.item()) for one in given if one is not None and one.size == 1]
    if node.op_type == "Split":
        lengths = [(static_shape(one) or shape)[axis] for one in node.outputs[: list(node.outputs).index(result) + 1]]
        return axis, range(sum(lengths[:-1]), sum(lengths))
    if node.op_type == "Gather" and numbers:
        return axis, range(shape[axis])[numbers[0] :][:1]
    if node.op_type == "Slice" and len(numbers) == len(given) > 2 and numbers[3:] in ([], [1]):
        start, end, axis = numbers[:3]
        return axis % len(shape), range(shape[axis])[start:end]
    return None


def merged_for_broadcast(first: list[int], second: list[int]) -> tuple[list[int], list[int]]:
    """Two shapes that broadcast as these do, with neighbouring axes that broadcast alike made one."""
    rank = max(len(first), len(second))
    padded = ([1] * (rank - len(shape)) + shape for shape in (first, second))
    pairs = [pair for pair in zip(*padded, strict=True) if pair != (1, 1)]
    runs = [list(run) for _, run in groupby(pairs, lambda pair: (pair[0] == 1, pair[1] == 1))]
    return [math.prod(one for one, _ in run) for run in runs], [math.prod(one for _, one in run) for run in runs]


PASS = GraphPass(
    summary="Computes tensors of many axes through views of at most four. Fixed sizes only.",
    trigger=["Transpose", "Split", "Slice", "Gather"],
    edit=_repair,
    examples=[
        Example(
            """(float[1,2,4,6] x) => (float[1,4,6,2] y) {
                cut = Reshape(x, wide) moved = Transpose<perm=[0,2,4,3,5,1]>(cut) sum = Add(moved, w)
                y = Reshape(sum, narrow)
            }""",
            {"wide": integers(1, 2, 2, 2, 2, 3), "narrow": integers(1, 4, 6, 2), "w": weights(2, 1, 1, 2)},
        ),
        Example(
            """(float[1,2,4,6] x) => (float[1,4,6] y) {
                cut = Reshape(x, wide) last = Gather<axis=2>(cut, i) y = Reshape(last, narrow)
            }""",
            {"wide": integers(1, 2, 2, 2, 2, 3), "narrow": integers(1, 4, 6), "i": np.array(-1, np.int64)},
        ),
    ],
)
