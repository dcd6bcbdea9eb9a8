"""Tensors of a dynamic length, made from another tensor that has that length, and not from the number.

A row of such a tensor, clipped to zero, broadcasts anything to its length. And a table with such a row joined to its
end, less as many entries as the table has, is the table's beginning.
"""

from functools import reduce

import numpy as np

from paritygate.pipeline.passes.base import Example, GraphPass, assume, integers, weights
from paritygate.pipeline.passes.graphs import WHOLE, constant_input, has_dynamic_input, nodes, static_shape
from paritygate.pipeline.passes.lengths import Length, lengths_in
from paritygate.pipeline.passes.registry import LONGEST, SHORT
from paritygate.pipeline.passes.tensors import BOOL, FLOAT, Call, Lowering, NotLowerable, Tensor, arange_along, lower

_HUGE = 1e30  # its square is infinity, which pnnx crashes on as a number
WITHIN = "A slice to a dynamic length stays within the tensor that it is taken from."


def _lengths(call: Call, position: int) -> list[int | Length]:
    found = lengths_in(call[position].value)
    if not found or all(isinstance(one, int) for one in found):
        raise NotLowerable
    return found


def _one_length(call: Call, position: int) -> Length:
    first, *more = _lengths(call, position)
    if more or not isinstance(first, Length):
        raise NotLowerable
    return first


def _in_float(call: Call, length: Length) -> tuple[Tensor, int]:
    """A float tensor that has that length, and the axis. For token ids it is their embedding."""
    assert call.node.graph is not None and length.tensor.shape is not None
    name, later = length.tensor.shape[length.axis], set(call.node.outputs)
    if length.tensor.dtype != FLOAT and getattr(name, "value", None):
        for node in call.node.graph:
            later.update(node.outputs if later.intersection(node.inputs) else ())
            for value in node.outputs:
                if value not in later and value.dtype == FLOAT and name in (axes := list(value.shape or ())):
                    return Tensor(value, call), axes.index(name)
    return Tensor(length.tensor, call).cast(FLOAT), length.axis


def _part(values: Tensor, axis: int, start: int, end: int) -> Tensor:
    return values.apply("Slice", integers(start), integers(end), integers(axis), integers(1))


def _zeros(call: Call, length: Length, axis: int, rank: int) -> Tensor:
    """Zeros of that rank. That axis has the length without its `plus`, and the others have length 1."""
    row, along = _in_float(call, length)
    for other, size in enumerate(row.value.shape or ()):
        row = row if other == along or size == 1 else _part(row, other, 0, 1)
    return row.apply("Clip", 0, 0).apply("Reshape", integers(*(-1 if at == axis else 1 for at in range(rank))))


def _prefix(table: Tensor, axis: int, start: int, length: Length) -> Tensor:
    """`table[start:length]` along the axis."""
    size = table.value.shape[axis] if table.value.shape is not None else None
    if not isinstance(size, int) or not 0 <= start < size or length.plus >= size:
        raise NotLowerable
    filling = _zeros(table.call, length, axis, table.rank)
    if any(one != 1 for at, one in enumerate(table.value.shape or ()) if at != axis):
        filling += _part(table, axis, 0, 1).apply("Clip", 0, 0)
    return _part(table.call.join([table, filling], axis), axis, start, length.plus - size)


def _arange(call: Call, length: Length, axis: int, rank: int, start: int = 0) -> Tensor:
    assume(call.node, SHORT)
    return _prefix(call.constant(arange_along(LONGEST + 1, axis, rank, np.float32)), axis, start, length)


def _broadcast(values: Tensor, lengths: list[int | Length]) -> Tensor:
    call, rank = values.call, max(len(lengths), values.rank)
    lengths = [1] * (rank - len(lengths)) + lengths
    if any(isinstance(one, Length) and one.plus for one in lengths):
        raise NotLowerable
    if values.is_fixed and np.isinf(values.array).all():
        return _broadcast(call.constant(values.array.clip(-_HUGE, _HUGE)), lengths) * _HUGE
    zeros = [_zeros(call, one, axis, rank) for axis, one in enumerate(lengths) if isinstance(one, Length)]
    fixed = np.zeros([one if isinstance(one, int) else 1 for one in lengths], np.float32)
    return reduce(Tensor.__add__, zeros, values + fixed if values.is_fixed or fixed.size > 1 else values)


def _in_original_type(values: Tensor) -> Tensor:
    """Casts to the node's own type. The cast is lossless, so `float_masks` may drop it."""
    if (result := values.cast(values.call.result.dtype)) is not values and (cast := result.value.producer()):
        cast.doc_string = WHOLE
    return result


def _filled(call: Call) -> Tensor:
    number = np.array(given.numpy().item() if (given := call.setting("value")) else 0, np.float32)
    return _in_original_type(_broadcast(call.constant(number), _lengths(call, 0)))


def _expanded(call: Call) -> Tensor | None:
    if call[0].dtype not in (FLOAT, BOOL) and not call[0].is_fixed:
        return None
    lengths = _lengths(call, 1)
    return _in_original_type(_broadcast(call[0].cast(FLOAT), lengths))


def _range(call: Call) -> Tensor | None:
    end = cast if (cast := call[1].value.producer()) and cast.op_type == "Cast" else None
    length = _one_length(Call(end), 0) if end else _one_length(call, 1)
    if (start := call[0].array.item()) % 1 or call[2].array != 1:
        return None
    return _in_original_type(_arange(call, length, 0, 1, int(start)))


def _sliced(call: Call) -> Tensor | None:
    axes, steps = constant_input(call.node, 3), call.optional(4)
    if axes is None or (steps and np.any(steps.array != 1)):
        return None
    values = call[0].cast(FLOAT) if call[0].is_fixed or call[0].dtype == BOOL else call[0]
    if values.dtype != FLOAT:
        return None
    for axis, start, end in zip(axes.tolist(), call[1].array.tolist(), _lengths(call, 2), strict=True):
        axis %= values.rank
        values = _prefix(values, axis, start, end) if isinstance(end, Length) else _part(values, axis, start, end)
    assume(call.node, WITHIN)
    return _in_original_type(values)


def _as_number(call: Call) -> Tensor | None:
    if call.result.dtype != FLOAT or any(one.op_type == "Range" for one in call.result.value.consumers()):
        return None
    length = _one_length(call, 0)
    assume(call.node, SHORT)
    ones = _zeros(call, length, 0, 1) + 1
    total = Tensor(call.edit.along("ReduceSum", ones.value, 0, keepdims=int(call[0].rank > 0)), call)
    return total + length.plus if length.plus else total


def _triangle(call: Call) -> Tensor | None:
    values, shift = call[0], given.array.item() if (given := call.optional(1)) else 0
    if static_shape(values.value) is not None or values.dtype not in (FLOAT, BOOL):
        return None
    in_float, rank = values.cast(FLOAT), values.rank
    rows, columns = (_arange(call, Length(in_float.value, axis), axis, rank) for axis in (rank - 2, rank - 1))
    apart = (columns - rows - shift) * (1 if call.setting("upper", 1) else -1)
    return _in_original_type((apart > -0.5).choose(in_float, 0))


_LOWERINGS: dict[str, Lowering] = {
    "Range": _range,
    "ConstantOfShape": _filled,
    "Expand": _expanded,
    "Slice": _sliced,
    "Cast": _as_number,
    "Trilu": _triangle,
}


_LENGTH = "shape = Shape(x) n = Gather(shape, one)"
_CONSTANTS = {"zero": np.array(0, np.int64), "one": np.array(1, np.int64), "two": integers(2), "first": integers(1)}
_CONSTANTS |= {"table": weights(1, 12, 4), "axis": integers(0), "row": weights(1, 1, 4)}

PASS = GraphPass(
    summary="Makes `zeros_like`, `arange`, `expand`, `triu` and `table[:n]` from a tensor of that length.",
    trigger=lambda model: has_dynamic_input(model) and any(nodes(model, *_LOWERINGS)),
    edit=lambda model: lower(model, _LOWERINGS),
    examples=[
        Example(f"(float[1,n,4] x) => (float{shape} y) {{ {_LENGTH} {body} }}", _CONSTANTS)
        for shape, body in [
            ("[1,n,4]", "y = ConstantOfShape<value=float[1] {2}>(shape)"),
            ("[n]", "places = Range(zero, n, one) y = Cast<to=1>(places)"),
            ("[1,n,4]", "y = Expand(row, shape)"),
            ("[1,n,4]", "v = Unsqueeze(n, axis) end = Add(v, two) y = Slice(table, two, end, first)"),
            ("[1,n,4]", "count = Cast<to=1>(n) y = Div(x, count)"),
            ("[1,n,4]", "y = Trilu<upper=0>(x, one)"),
        ]
    ],
    conditions=[SHORT, WITHIN],
)
