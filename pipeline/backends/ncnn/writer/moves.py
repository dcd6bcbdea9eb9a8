"""The layers that move values: reshapes, transposes, slices, joins, repeats and lookups."""

import math
from collections.abc import Callable

import numpy as np
import onnx_ir as ir

from paritygate.pipeline.backends.ncnn.writer.net import Blob, Net, Unwritable, mat_shape_with_axis, shape_of, tagged
from paritygate.pipeline.passes.graphs import attribute, constant, constant_input, operand
from paritygate.pipeline.passes.repairs.many_axes import swaps

MAX_LOOKUP_LENGTH = 2**22  # past it float32 cannot tell neighbouring indices apart
_NEAREST, _BORDER = 2, 2
IN_PLANES = {3: 1}  # GridSample's grid as a plane of x and one of y; ../grids.py gives the reason


def _same(node: ir.Node, net: Net) -> Blob:
    """Only the shape or the type changes, and a blob is given its shape when it is read."""
    source, result = operand(node, 0), node.outputs[0]
    blob = net.blobs.get(source) or net.get(source)
    if node.op_type == "Cast" and not (result.dtype and result.dtype.is_integer()):
        raise Unwritable
    is_index = node.op_type != "Cast" or blob.is_ids or all(user.op_type == "Gather" for user in result.consumers())
    if not is_index:
        raise Unwritable
    return blob


def _transpose(node: ir.Node, net: Net) -> Blob:
    shape, blob = shape_of(node.inputs[0]), net.get(node.inputs[0])
    for view in swaps(shape, list(attribute(node, "perm", range(len(shape))[::-1]))):
        blob = swapped(net, blob, *view)
    return blob


def swapped(net: Net, blob: Blob, outer: int, first: int, second: int, inner: int) -> Blob:
    """Takes the blob to have those four axes, and swaps the middle two."""
    if first == 1 or second == 1:
        return blob
    before, after = [outer] * (outer > 1), [inner] * (inner > 1)
    source = net.view(blob, [*before, first, second, *after])
    return net.add("Permute", [source], [*before, second, first, *after], {0: 2 if after else 1})


def cropped(net: Net, blob: Blob, axis: int, start: int, end: int) -> Blob:
    if end - start == blob.shape[axis]:
        return blob
    shape = [end - start if other == axis else length for other, length in enumerate(blob.shape)]
    return net.add("Crop", [blob], shape, {9: [start], 10: [end], 11: [axis]})


def joined(net: Net, pieces: list[Blob], axis: int) -> Blob:
    shape = list(pieces[0].shape)
    shape[axis] = sum(piece.shape[axis] for piece in pieces)
    return net.add("Concat", pieces, shape, {0: axis}) if len(pieces) > 1 else pieces[0]


def _slice(node: ir.Node, net: Net) -> Blob:
    starts, ends, axes, steps = (constant_input(node, at) for at in range(1, 5))
    if starts is None or ends is None or axes is None or len(axes) != 1 or (steps is not None and steps[0] != 1):
        raise Unwritable
    view, axis = mat_shape_with_axis(shape_of(node.inputs[0]), int(axes[0]))
    kept = range(view[axis])[int(starts[0]) : int(ends[0])]
    return cropped(net, net.get(node.inputs[0], view), axis, kept.start, kept.stop)


def _concat(node: ir.Node, net: Net) -> Blob:
    given = attribute(node, "axis")
    view, axis = mat_shape_with_axis(shape_of(node.outputs[0]), given)
    lengths = {value: value.shape[given] for value in node.inputs if value and value.shape}
    pieces = [
        net.get(value, [*view[:axis], shape_of(value)[given], *view[axis + 1 :]])
        for value in node.inputs
        if value and lengths.get(value) != 0
    ]
    return joined(net, pieces, axis)


def expanded(net: Net, value: ir.Value | None, shape: list[int], taken_as: list[int] | None = None) -> Blob:
    """The value, in its own shape or in `taken_as`, broadcast to that shape."""
    own = taken_as or shape_of(value)
    now, blob = [1] * (len(shape) - len(own)) + own, net.get(value)
    for axis, length in enumerate(shape):
        if now[axis] != length:
            view = [math.prod(now[:axis]), 1, math.prod(now[axis + 1 :])]
            blob, now[axis] = (
                net.add("Tile", [net.view(blob, view)], [view[0], length, view[2]], {0: 1, 1: length}),
                length,
            )
    return blob


def _gather(node: ir.Node, net: Net) -> Blob:
    """ncnn has no lookup but the embedding. Sampling an image one row high at the nearest pixel is one too."""
    shape, indices = shape_of(node.inputs[0]), operand(node, 1)
    axis, count = attribute(node, "axis", 0) % len(shape), math.prod(shape_of(indices))
    outer, length, inner = math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])
    if (ids := net.blobs.get(indices)) and ids.is_ids:
        if (table := constant(node.inputs[0])) is None or axis:
            raise Unwritable
        settings = {0: inner, 1: length, 2: 0, 3: table.size}
        return net.add("Embed", [net.view(ids, [count])], [count, inner], settings, [tagged(table)])
    if length > MAX_LOOKUP_LENGTH:
        raise Unwritable
    lines = net.view(swapped(net, net.get(node.inputs[0]), outer, length, inner, 1), [outer * inner, 1, length])
    grid = _grid(net, indices, count, length)
    taken = net.add("GridSample", [lines, grid], [outer * inner, 1, count], {0: _NEAREST, 1: _BORDER} | IN_PLANES)
    return swapped(net, taken, outer, inner, count, 1)


def _grid(net: Net, indices: ir.Value, count: int, length: int) -> Blob:
    """The middle of each of those pixels, from -1 to 1."""
    if (fixed := constant(indices)) is not None:
        across = (2 * (fixed.ravel() % length) + 1) / length - 1
        return net.data(np.stack([across, np.zeros(count)])[:, None])
    first, places = len(net.layers), net.get(indices, [1, 1, count])
    wrapped = net.add("Clip", [places], places.shape, {0: -1.0, 1: 0.0})
    wrapped = net.add("BinaryOp", [wrapped], places.shape, {0: 2, 1: 1, 2: float(length)})
    places = net.add("BinaryOp", [places, wrapped], places.shape, {0: 1})
    places = net.add("BinaryOp", [places], places.shape, {0: 0, 1: 1, 2: (1 - length) / 2})
    grid = net.add("BinaryOp", [places, net.data(np.array([[[2 / length]], [[0]]]))], [2, 1, count], {0: 2})
    net.exact.update(layer.name for layer in net.layers[first:])
    return grid


MOVES: dict[str, Callable[[ir.Node, Net], Blob]] = {
    **dict.fromkeys(["Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity", "Cast"], _same),
    "Transpose": _transpose,
    "Slice": _slice,
    "Concat": _concat,
    "Expand": lambda node, net: expanded(net, node.inputs[0], shape_of(node.outputs[0])),
    "Gather": _gather,
}
