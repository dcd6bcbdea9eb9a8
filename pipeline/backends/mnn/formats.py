"""Reading a .mnn file, which is a FlatBuffer, and changing numbers in it in place."""

import math
from dataclasses import dataclass

import numpy as np
from flatbuffers.table import Table

from paritygate.pipeline._support.arrays import Array

# Numbers in MNN's schema.
BLOB, CONVOLUTION, UNARY = 7, 9, 70
_NET_DESCRIPTIONS, _NET_OPERATORS, _NET_TENSOR_NAMES = 1, 3, 7
_OPERATOR_INPUTS, _PARAMETER_TYPE, _PARAMETER, _OPERATOR_NAME, _OPERATOR_OUTPUTS, _OPERATOR_TYPE = range(6)
_WITH_A_FUNCTION = (7, 68, 100)  # BinaryOp, Reduction and UnaryOp, whose parameter starts with its number
_PRODUCTS = (39, 106, 299)  # MatMul, BatchMatMul and Attention
_KERNEL_X, _KERNEL_Y, _GROUPS, _OUTPUT_COUNT, _INPUT_COUNT = 2, 3, 9, 10, 11
_DESCRIBED_TENSOR, _QUANTIZATION, _SCALE = 1, 4, 0


class Record:
    """One table. Its fields go by number, and come as arrays that write through to the file's bytes."""

    def __init__(self, data: bytearray, position: int) -> None:
        self._data, self._table = data, Table(data, position)

    def _place(self, field: int) -> int:
        return self._table.Offset(4 + 2 * field)

    def scalar(self, field: int, dtype: str) -> Array:
        place = self._place(field)
        return np.frombuffer(self._data, dtype, 1, self._table.Pos + place) if place else np.zeros(1, dtype)

    def vector(self, field: int, dtype: str) -> Array:
        if not (place := self._place(field)):
            return np.zeros(0, dtype)
        return np.frombuffer(self._data, dtype, self._table.VectorLen(place), self._table.Vector(place))

    def child(self, field: int) -> "Record | None":
        place = self._place(field)
        return Record(self._data, self._table.Indirect(self._table.Pos + place)) if place else None

    def _slots(self, field: int) -> range:
        start = self._table.Vector(place) if (place := self._place(field)) else 0
        return range(start, start + 4 * len(self.vector(field, "<u4")), 4)

    def children(self, field: int) -> list["Record"]:
        return [Record(self._data, self._table.Indirect(slot)) for slot in self._slots(field)]

    def strings(self, field: int) -> list[str]:
        return [self._table.String(slot).decode() for slot in self._slots(field)]


@dataclass(frozen=True)
class Operator:
    code: int  # of its type
    kind: int  # of its parameter, or 0 if it has none; `parameter` is then not to be read
    parameter: Record
    inputs: list[str]
    outputs: list[str]
    name: str

    @property
    def type(self) -> str:
        """A text that differs between operators that run different code."""
        function = self.parameter.scalar(0, "u1")[0] if self.code in _WITH_A_FUNCTION and self.kind else ""
        return f"{self.code}.{function}"

    @property
    def is_product(self) -> bool:
        return self.code in _PRODUCTS

    @property
    def weights(self) -> int:
        """The number of a convolution's weights. MNN makes a convolution of every product with constant weights."""
        if self.kind != CONVOLUTION or not (common := self.parameter.child(0)):
            return 0
        fields = _KERNEL_X, _KERNEL_Y, _OUTPUT_COUNT, _INPUT_COUNT, _GROUPS
        *factors, groups = (int(common.scalar(field, "<i4")[0]) or 1 for field in fields)
        return math.prod(factors) // groups


class Net:
    """A whole .mnn file. Changes to the arrays that it hands out show in `data`."""

    def __init__(self, data: bytes) -> None:
        self.data = bytearray(data)
        self._root = Record(self.data, int.from_bytes(data[:4], "little"))
        self._names = self._root.strings(_NET_TENSOR_NAMES)

    def operators(self) -> list[Operator]:
        return [
            Operator(
                int(one.scalar(_OPERATOR_TYPE, "<i4")[0]),
                int(one.scalar(_PARAMETER_TYPE, "u1")[0]),
                one.child(_PARAMETER) or one,
                self._tensors(one, _OPERATOR_INPUTS),
                self._tensors(one, _OPERATOR_OUTPUTS),
                one.vector(_OPERATOR_NAME, "u1").tobytes().decode(),
            )
            for one in self._root.children(_NET_OPERATORS)
        ]

    def _tensors(self, operator: Record, field: int) -> list[str]:
        return [self._names[index] for index in operator.vector(field, "<i4") if index >= 0]

    def scales(self) -> dict[str, Array]:
        """The scale of each quantised tensor, by name."""
        return {
            self._names[one.scalar(_DESCRIBED_TENSOR, "<i4")[0]]: quantization.scalar(_SCALE, "<f4")
            for one in self._root.children(_NET_DESCRIPTIONS)
            if (quantization := one.child(_QUANTIZATION))
        }
