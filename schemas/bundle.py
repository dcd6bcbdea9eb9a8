"""A target's model.json, format version 1: all that its run.py needs."""

from typing import Any, Literal

from paritygate.schemas._base import Schema
from paritygate.schemas.contract import Contract
from paritygate.schemas.decoders import Decoder
from paritygate.schemas.limits import Limits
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


class MadeUpVectors(Schema):
    """The vectors' inputs are made up, and they expect the target's own outputs. `verify` holds a device to these."""

    limits: Limits
    arm_limits: Limits | None = None  # where it computes in fp16 on a CPU, or may have
    before_tail: bool = False  # they expect the outputs of the model's file, and not those of the tail
    has_kinds: bool = True  # false: they are compared as plain tensors, whatever the outputs' kinds


class Runtime(Schema):
    """The runtime as it was gated. run.py sets these options, and an application must too."""

    package: str
    version: str
    options: dict[str, str | int | bool]


class Bundle(Schema):
    version: Literal[1] = 1
    model: str = ""
    backend: str
    precision: str
    runtime: Runtime | None = None  # None in the first releases; the migrated manifest then has it
    files: list[str]
    inputs: list[Port]
    outputs: list[Port]
    tail: Tail | None = None
    names: dict[str, list[str]] = {}  # by output, of each class number
    decoders: dict[str, Decoder] = {}  # by output; one that has none is its own answer
    state: dict[str, str] = {}  # by input, the output that feeds it; each vector is then a stream
    sizes: list[Size]
    accepts: Contract | None = None  # None in releases that state none
    vectors: list[Vector]
    made_up: MadeUpVectors | None = None  # None where the vectors are real samples, with the reference's outputs

    @property
    def interface(self) -> Interface:
        return Interface(inputs=self.inputs, outputs=self.outputs, tail=self.tail)

    @property
    def tested(self) -> Interface:
        """What the vectors run: the whole model, or only its file."""
        before_tail = self.made_up and self.made_up.before_tail
        return Interface(inputs=self.inputs, outputs=self.outputs, tail=None if before_tail else self.tail)


class JoinCode(Schema):
    """How the `join` function is imported from the files that ship with it."""

    join: str  # module:function
    roots: list[str]  # within the folder join/


class PartsBundle(Schema):
    """The model.json of a target in parts. Each part's folder has a `Bundle` of its own."""

    version: Literal[1] = 1
    join: str  # module:function
    roots: list[str]  # where it is imported from, within the folder join/
    join_args: dict[str, Any] = {}
    parts: dict[str, Interface]  # as the function sees them
    inputs: list[Port]
    outputs: list[str]
    texts: list[str]  # those of them that were gated as text
    sizes: list[Size]
    accepts: Contract | None = None  # only types; each part checks its own calls
    state: dict[str, str] = {}
