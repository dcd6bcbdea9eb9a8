"""A target's model.json, format version 1: all that its run.py needs."""

from typing import Literal

from paritygate.schemas._base import Schema
from paritygate.schemas.params import Size
from paritygate.schemas.ports import Interface, Port, Tail


class StoredArray(Schema):
    shape: list[int]
    dtype: Literal["float32", "int64", "int32", "int16", "int8", "uint8", "bool"]


class Vector(Schema):
    """vectors/N/input_K.bin and expected_K.bin, in the order of the ports: raw, little-endian, row-major."""

    size: str | None
    inputs: list[StoredArray]
    expected: list[StoredArray]


class Runtime(Schema):
    """The runtime as it was gated. run.py sets these options, and an application must too."""

    package: str
    version: str
    options: dict[str, str | int | bool]


class Bundle(Schema):
    version: Literal[1] = 1
    backend: str
    precision: str
    runtime: Runtime | None = None  # None in a release from before it was stated
    files: list[str]
    inputs: list[Port]
    outputs: list[Port]
    tail: Tail | None = None
    names: dict[str, list[str]] = {}  # by output, of each class number
    sizes: list[Size]
    vectors: list[Vector]

    @property
    def interface(self) -> Interface:
        return Interface(inputs=self.inputs, outputs=self.outputs, tail=self.tail)
