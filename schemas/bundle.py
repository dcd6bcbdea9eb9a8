"""A target's model.json, format version 1: all that its run.py needs."""

from typing import Literal

from paritygate.schemas._base import Schema
from paritygate.schemas.params import Size
from paritygate.schemas.ports import Port


class StoredArray(Schema):
    shape: list[int]
    dtype: Literal["float32", "int64", "int32", "int16", "int8", "uint8", "bool"]


class Vector(Schema):
    """vectors/N/input_K.bin and expected_K.bin, in the order of the ports: raw, little-endian, row-major."""

    size: str | None
    inputs: list[StoredArray]
    expected: list[StoredArray]


class Bundle(Schema):
    version: Literal[1] = 1
    backend: str
    precision: str
    files: list[str]
    inputs: list[Port]
    outputs: list[Port]
    sizes: list[Size]
    vectors: list[Vector]
