"""Test vectors on disk, and judging a device's outputs for them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from paritygate.pipeline._support.arrays import Array, Arrays
from paritygate.pipeline._support.errors import UserError
from paritygate.pipeline.gate.limits import for_the_whole
from paritygate.pipeline.gate.reference import Reference
from paritygate.pipeline.gate.runs import judge_run
from paritygate.pipeline.gate.streams import judge_streams, streams_alone
from paritygate.schemas.bundle import Bundle, StoredArray, Vector
from paritygate.schemas.limits import Limits
from paritygate.schemas.params import Output
from paritygate.schemas.ports import Interface, Port
from paritygate.schemas.verdict import Run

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

    def judge(self, kinds: Mapping[str, Output], got: Sequence[Arrays], limits: Limits, **about: Any) -> Run:
        """`got` holds a device's outputs for every vector. `about` is the run's device and options."""
        references, about = self.references(kinds), {"name": "test_vectors", **about}
        if not self.bundle.state:
            return judge_run(references, got, self.indices, limits, **about)
        streams = [
            streams_alone(self.expected, one.indices, one.labels, self.bundle.state, kinds, one.size)
            for one in references
        ]
        return judge_streams(streams, got, self.indices, for_the_whole(limits), **about).run

    def read_results(self, folder: Path) -> list[Arrays]:
        """An output whose length depends on the data may have another than the expected one."""

        def read(path: Path, port: Port, shape: list[int]) -> Array:
            varying = [axis for axis, one in enumerate(port.shape) if isinstance(one, str)]
            if len(varying) == 1 and len(shape) == len(port.shape) and path.is_file():
                others = math.prod(shape[: varying[0]] + shape[varying[0] + 1 :])
                shape[varying[0]] = path.stat().st_size // 4 // max(others, 1)
            return _read_raw(path, "<f4", shape)

        ports = list(enumerate(self.bundle.interface.results))
        return [
            {
                port.name: read(folder / f"{number}/output_{at}.bin", port, list(own[port.name].shape))
                for at, port in ports
            }
            for number, own in enumerate(self.expected)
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
