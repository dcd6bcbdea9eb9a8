"""Test vectors on disk, and judging a device's outputs for them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from paritygate.pipeline._support.arrays import Array, Arrays
from paritygate.pipeline._support.errors import UserError
from paritygate.pipeline.evaluate.drivers.base import Driver
from paritygate.pipeline.evaluate.drivers.single_calls import SingleCalls
from paritygate.pipeline.evaluate.drivers.streams import StreamLoop
from paritygate.pipeline.gate.limits import end_to_end_limits
from paritygate.pipeline.gate.reference import Reference
from paritygate.pipeline.gate.streams import streams_alone
from paritygate.schemas.bundle import Bundle, MadeUpVectors, StoredArray, Vector
from paritygate.schemas.limits import Limits
from paritygate.schemas.params import Output
from paritygate.schemas.ports import Interface, Port
from paritygate.schemas.verdict import Role, Run

VECTORS = "vectors"
_NARROW = ("uint8", "int8", "int16")
Example = tuple[str | None, Arrays, Arrays]  # the name of its size, its inputs, and the expected outputs


@dataclass(frozen=True)
class Examples:
    """The vectors that are to be written."""

    vectors: Sequence[Example]
    made_up: MadeUpVectors | None = None


def write_vector(folder: Path, interface: Interface, size: str | None, inputs: Arrays, expected: Arrays) -> Vector:
    """Writes one sample's inputs and expected outputs as raw files into the new `folder`, and describes them."""
    folder.mkdir(parents=True)

    def write(kind: str, arrays: list[Array]) -> list[StoredArray]:
        for position, array in enumerate(arrays):
            array.tofile(folder / f"{kind}_{position}.bin")
        return [StoredArray.model_validate({"shape": array.shape, "dtype": array.dtype.name}) for array in arrays]

    outputs = [expected[port.name] for port in interface.results]
    return Vector(
        size=size,
        inputs=write("input", [inputs[port.name] for port in interface.inputs]),
        expected=write("expected", [one.astype(_stored_type(one)) for one in outputs]),
    )


def _stored_type(output: Array) -> str:
    """A narrow integer keeps its type, by which the gate tells an image or audio from class numbers."""
    return "float32" if output.dtype.kind == "f" else output.dtype.name if output.dtype.name in _NARROW else "int64"


@dataclass
class Vectors:
    """Test vectors in memory, each with the name of its size. With `state`, each is a stream."""

    inputs: list[Arrays]
    expected: list[Arrays]
    sizes: list[str | None]
    state: Mapping[str, str]

    @classmethod
    def read(cls, folder: Path, bundle: Bundle) -> "Vectors":
        def read(number: int, kind: str, ports: list[Port], stored: list[StoredArray]) -> Arrays:
            return {
                port.name: _read_raw(folder / VECTORS / f"{number}/{kind}_{position}.bin", one.dtype, one.shape)
                for position, (port, one) in enumerate(zip(ports, stored, strict=False))
            }

        numbered = list(enumerate(bundle.vectors))
        inputs = [read(number, "input", bundle.inputs, vector.inputs) for number, vector in numbered]
        expected = [read(number, "expected", bundle.tested.results, one.expected) for number, one in numbered]
        return cls(inputs, expected, [one.size for one in bundle.vectors], bundle.state)

    @property
    def indices(self) -> Sequence[int]:
        return range(len(self.inputs))

    def references(self, kinds: Mapping[str, Output]) -> list[Reference]:
        labels, sizes = [f"vector {index}" for index in self.indices], self.sizes
        return [
            Reference(self.expected, [index for index in self.indices if sizes[index] == size], labels, kinds, size)
            for size in dict.fromkeys(sizes)
        ]

    def driver(self, kinds: Mapping[str, Output]) -> Driver:
        references = self.references(kinds)
        if not self.state:
            return SingleCalls(self.inputs, references)
        streams = [
            streams_alone(self.expected, one.indices, one.labels, self.state, kinds, one.size) for one in references
        ]
        return StreamLoop(self.inputs, self.expected, self.state, streams)

    def judge(self, kinds: Mapping[str, Output], got: Sequence[Arrays], limits: Limits) -> Run:
        """`got` holds the outputs for every vector."""
        return self.driver(kinds).judge(got, self.indices, limits).model_copy(update={"name": Role.TEST_VECTORS.value})


def vector_limits(bundle: Bundle, limits: Limits, on_arm: bool) -> Limits:
    """The limits for the bundle's vectors, given the `limits` for real samples.

    `on_arm` says that they ran in fp16 on a CPU, or may have.
    """
    if bundle.made_up:
        return (on_arm and bundle.made_up.arm_limits) or bundle.made_up.limits
    return end_to_end_limits(limits) if bundle.state else limits


def vector_kinds(bundle: Bundle, kinds: Mapping[str, Output]) -> Mapping[str, Output]:
    """The model's output kinds, if its vectors are judged by them."""
    return {} if bundle.made_up and not bundle.made_up.has_kinds else kinds


def _read_raw(path: Path, dtype: str, shape: list[int]) -> Array:
    wanted = math.prod(shape) * np.dtype(dtype).itemsize
    if not path.is_file() or path.stat().st_size != wanted:
        raise UserError(f"{path} is missing, or is not as model.json describes it. Copy the release again.")
    return np.fromfile(path, dtype).reshape(shape)
