"""`torch.gather` and indexing by several tensors, as one plain lookup along an axis."""

import math
from functools import reduce

import numpy as np

from paritygate.pipeline.passes.base import Example, GraphPass, floats, integers
from paritygate.pipeline.passes.tensors import INT64, Call, Lowering, Tensor, arange_along, lower


def non_negative(indices: Tensor, length: int) -> Tensor:
    """The indices as int64, with those that count from the end made positive."""
    indices = indices.cast(INT64)
    return indices + (indices < 0).cast(INT64) * length


def flat_indices(data: Tensor, indices: Tensor, axis: int) -> Tensor:
    """Where `torch.gather` along that axis would read in the flattened data."""
    strides = [math.prod(data.shape[other + 1 :]) for other in range(data.rank)]
    others = [
        arange_along(length, other, data.rank) * strides[other] * (other != axis)
        for other, length in enumerate(indices.shape)
    ]
    return non_negative(indices, data.shape[axis]) * strides[axis] + reduce(np.add, others)


def row_numbers(indices: Tensor, lengths: list[int]) -> Tensor:
    """One number for each tuple of indices along the last axis."""
    parts = [
        non_negative(indices.take(np.array(at), -1), length) * math.prod(lengths[at + 1 :])
        for at, length in enumerate(lengths)
    ]
    return reduce(Tensor.__add__, parts)


def _elements(call: Call) -> Tensor:
    data, indices, axis = call[0], call[1], call.setting("axis", 0) % call[0].rank
    others = [other for other in range(data.rank) if other != axis]
    if (line := _repeated_line(indices, axis)) and all(indices.shape[one] == data.shape[one] for one in others):
        return data.take(line, axis)
    return data.reshape(-1).take(flat_indices(data, indices, axis), 0)


def _repeated_line(indices: Tensor, axis: int) -> Tensor | None:
    """The one line of indices that was expanded to all the others, as a detector does to pick whole rows."""
    node = indices.value.producer()
    source = (
        Tensor(node.inputs[0], indices.call)
        if node and node.op_type in ("Expand", "Tile") and node.inputs[0]
        else indices
    )
    shape = [1] * (indices.rank - source.rank) + source.shape
    return source.reshape(-1) if math.prod(shape) == shape[axis] == indices.shape[axis] else None


def _rows(call: Call) -> Tensor:
    data, indices, shared = call[0], call[1], call.setting("batch_dims", 0)
    lengths, batches = data.shape[shared : shared + indices.shape[-1]], math.prod(data.shape[:shared])
    rows = row_numbers(indices, lengths).reshape(batches, -1) + arange_along(batches, 0, 2) * math.prod(lengths)
    taken = data.reshape(batches * math.prod(lengths), -1).take(rows, 0)
    return taken.reshape(*indices.shape[:-1], *data.shape[shared + len(lengths) :])


def _one_hot(call: Call) -> Tensor:
    depth, (off, on) = int(call[1].array.item()), call[2].array
    indices = non_negative(call[0], depth).reshape(*call[0].shape, 1)
    return indices.equals(np.arange(depth)).choose(np.array(on), np.array(off)).move(-1, call.setting("axis", -1))


_LOWERINGS: dict[str, Lowering] = {
    "GatherElements": _elements,
    "GatherND": _rows,
    "OneHot": _one_hot,
    "Compress": lambda call: (call[0] if call.setting("axis") is not None else call[0].reshape(-1)).take(
        np.flatnonzero(call[1].array), call.setting("axis", 0)
    ),
}

PASS = GraphPass(
    summary="`gather`, `take_along_dim`, `one_hot`, and indexing by several tensors.",
    trigger=_LOWERINGS,
    edit=lambda model: lower(model, _LOWERINGS),
    examples=[
        Example(
            "(float[2,4,3] x, int64[2,5,2] at) => (float[2,5,2] y) { y = GatherElements<axis=1>(x, at) }", opset=18
        ),
        Example(
            """(float[1,4,3] x, int64[1,2,1] at) => (float[1,2,3] y) {
                all = Expand(at, shape) y = GatherElements<axis=1>(x, all)
            }""",
            {"shape": integers(1, 2, 3)},
            opset=18,
        ),
        Example(
            "(float[2,4,4,2] x, int64[2,3,2] at) => (float[2,3,2] y) { y = GatherND<batch_dims=1>(x, at) }", opset=18
        ),
        Example(
            "(int64[2,3] at) => (float[2,4,3] y) { y = OneHot<axis=1>(at, depth, values) }",
            {"depth": np.array(4, np.int64), "values": floats(-1, 2)},
            opset=18,
        ),
    ],
)
