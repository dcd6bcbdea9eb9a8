"""Test vectors on disk, and judging a device's outputs for them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from paritygate.pipeline._support.arrays import Array, Arrays
from paritygate.pipeline._support.errors import UserError
from paritygate.pipeline.gate.reference import Reference
from paritygate.schemas.bundle import Bundle, StoredArray, Vector
from paritygate.schemas.params import Output
from paritygate.schemas.ports import Interface, Port

VECTORS = "vectors"
_NARROW = ("uint8", "int8", "int16")


def write_vector(folder: Path, interface: Interface, size: str | None, inputs: Arrays, expected: Arrays) -> Vector:
    """Writes one sample's inputs and expected outputs as raw files into the new `folder`, and describes them."""
    folder.mkdir(parents=True)

    def write(kind: str, arrays: list[Array]) -> list[StoredArray]:
        for place, array in enumerate(arrays):
            array.tofile(folder / f"{kind}_{place}.bin")
        return [StoredArray.model_validate({"shape": array.shape, "dtype": array.dtype.name}) for array in arrays]

    outputs = [expected[port.name] for port in interface.results]
    return Vector(
        size=size,
        inputs=write("input", [inputs[port.name] for port in interface.inputs]),
        expected=write("expected", [one.astype(_stored_type(one)) for one in outputs]),
    )


def _stored_type(output: Array) -> str:
    """A narrow integer keeps its type, by which the gate tells a picture or a sound from class numbers."""
    return "float32" if output.dtype.kind == "f" else output.dtype.name if output.dtype.name in _NARROW else "int64"


@dataclass
class Vectors:
    """A bundle's test vectors, read back from its folder."""

    bundle: Bundle
    inputs: list[Arrays]
    expected: list[Arrays]

    @classmethod
    def read(cls, folder: Path, bundle: Bundle) -> "Vectors":
        def read(number: int, kind: str, ports: list[Port], stored: list[StoredArray]) -> Arrays:
            return {
                port.name: _read_raw(folder / VECTORS / f"{number}/{kind}_{place}.bin", one.dtype, one.shape)
                for place, (port, one) in enumerate(zip(ports, stored, strict=False))
            }

        numbered = list(enumerate(bundle.vectors))
        inputs = [read(number, "input", bundle.inputs, vector.inputs) for number, vector in numbered]
        expected = [read(number, "expected", bundle.interface.results, one.expected) for number, one in numbered]
        return cls(bundle, inputs, expected)

    @property
    def indices(self) -> Sequence[int]:
        return range(len(self.inputs))

    def references(self, kinds: Mapping[str, Output]) -> list[Reference]:
        labels, sizes = [f"vector {index}" for index in self.indices], [one.size for one in self.bundle.vectors]
        return [
            Reference(self.expected, [index for index in self.indices if sizes[index] == size], labels, kinds, size)
            for size in dict.fromkeys(sizes)
        ]

    def read_results(self, folder: Path) -> list[Arrays]:
        return [
            {
                name: _read_raw(folder / f"{number}/output_{place}.bin", "<f4", list(array.shape))
                for place, (name, array) in enumerate(expected.items())
            }
            for number, expected in enumerate(self.expected)
        ]


def _read_raw(path: Path, dtype: str, shape: list[int]) -> Array:
    wanted = math.prod(shape) * np.dtype(dtype).itemsize
    if not path.is_file():
        raise UserError(f"{path} does not exist. Write a file for each vector and output, as the bundle's README says.")
    if (size := path.stat().st_size) != wanted:
        raise UserError(
            f"{path} has {size} bytes, but {shape} as raw {np.dtype(dtype).name} takes {wanted}. Write that."
        )
    return np.fromfile(path, dtype).reshape(shape)
