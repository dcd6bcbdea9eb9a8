"""The layers written so far, and the blob that holds each ONNX value."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from paritygate.pipeline._support.arrays import Array
from paritygate.pipeline.backends.ncnn.formats import Layer, Weight
from paritygate.pipeline.passes.graphs import constant, static_shape

MAX_AXES = 4
_SHAPE_SETTINGS = {1: (0,), 2: (1, 0), 3: (2, 1, 0), 4: (2, 11, 1, 0)}  # of Reshape and MemoryData, by rank
_ARRAY = -23300  # less a setting's number, it says that a list follows

Setting = int | float | list[int]


class Unwritable(Exception):
    """ncnn has no layer for this node."""


@dataclass(frozen=True)
class Blob:
    """A Mat. It holds a value's numbers in their order, but may have another shape."""

    name: str
    shape: tuple[int, ...]
    is_ids: bool = False  # it holds int32, which only an embedding can read


def shape_of(value: ir.Value | None) -> list[int]:
    array = constant(value)
    shape = None if value is None else static_shape(value) if array is None else list(array.shape)
    if shape is None or 0 in shape:
        raise Unwritable
    return shape


def mat_shape(shape: Sequence[int]) -> list[int]:
    """The shape of a Mat for such a tensor: without a batch of one, and with any axes too many joined in front."""
    shape = list(shape[1:] if len(shape) > 1 and shape[0] == 1 else shape) or [1]
    return shape if len(shape) <= MAX_AXES else [math.prod(shape[: 1 - MAX_AXES]), *shape[1 - MAX_AXES :]]


def mat_shape_with_axis(shape: Sequence[int], axis: int) -> tuple[list[int], int]:
    """A Mat's shape in which that axis is not merged with others, and the axis's position in it."""
    axis, usual = axis % len(shape), mat_shape(shape)
    if (place := axis - len(shape) + len(usual)) >= 0 and usual[place:] == list(shape[axis:]):
        return usual, place
    return [math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])], 1


class Net:
    def __init__(self) -> None:
        self.layers: list[Layer] = []
        self.blobs: dict[ir.Value, Blob] = {}
        self.exact: set[str] = set()  # the layers that compute indices, which fp16 would round
        self._views: dict[tuple[str, tuple[int, ...]], Blob] = {}

    def add(
        self,
        kind: str,
        inputs: Sequence[Blob],
        shape: Sequence[int],
        settings: Mapping[int, Setting] | None = None,
        weights: Sequence[Weight] = (),
    ) -> Blob:
        """Adds a layer with one output of that shape. Settings go by ncnn's numbers."""
        name = f"{kind.lower()}_{len(self.layers)}"
        written = dict(_written(number, value) for number, value in (settings or {}).items())
        self.layers.append(Layer(kind, name, [one.name for one in inputs], [name], written, list(weights)))
        return Blob(name, tuple(shape))

    def view(self, blob: Blob, shape: Sequence[int]) -> Blob:
        if blob.shape == (shape := tuple(shape)):
            return blob
        if (blob.name, shape) not in self._views:
            made = self.add("Reshape", [blob], shape, dict(zip(_SHAPE_SETTINGS[len(shape)], shape, strict=True)))
            self._views[blob.name, shape] = Blob(made.name, shape, blob.is_ids)
        return self._views[blob.name, shape]

    def data(self, array: Array) -> Blob:
        settings: dict[int, Setting] = dict(zip(_SHAPE_SETTINGS[array.ndim], array.shape, strict=True))
        return self.add("MemoryData", [], array.shape, settings, [untagged(array)])

    def get(self, value: ir.Value | None, shape: Sequence[int] | None = None) -> Blob:
        """A float value as a Mat of that shape, or of whatever shape it has."""
        if (array := constant(value)) is not None:
            return self.data(array.reshape(shape or mat_shape(array.shape)))
        if value is None or self.blobs[value].is_ids:
            raise Unwritable
        return self.view(self.blobs[value], shape or self.blobs[value].shape)

    def finished(self, outputs: Sequence[Blob]) -> list[Layer]:
        """The layers, with ports named as pnnx names them, and a Split for each blob that is read more than once."""
        ends = [Layer("Noop", f"out{at}", [blob.name], [f"out{at}"], {}) for at, blob in enumerate(outputs)]
        reads = Counter(blob for one in self.layers + ends for blob in one.inputs)
        copies = defaultdict[str, list[str]](list)
        result = []
        for layer in self.layers + ends:
            layer.inputs = [copies[blob].pop() if reads[blob] > 1 else blob for blob in layer.inputs]
            result.append(layer)
            if reads[blob := layer.outputs[0]] > 1:
                copies[blob] = [f"{blob}_{number}" for number in range(reads[blob])]
                result.append(Layer("Split", f"split_{blob}", [blob], list(copies[blob]), {}))
        return result


def untagged(array: Array) -> Weight:
    return Weight(np.ascontiguousarray(array, np.float32).ravel(), False)


def tagged(array: Array) -> Weight:
    return Weight(untagged(array).values, True)


def _written(number: int, value: Setting) -> tuple[str, str]:
    if isinstance(value, list):
        return str(_ARRAY - number), ",".join(map(str, [len(value), *value]))
    return str(number), f"{value:.8e}" if isinstance(value, float) else str(value)
