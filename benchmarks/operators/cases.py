"""What the suites have in common: a case, and how its samples are drawn."""

import zlib
from dataclasses import dataclass

import numpy as np

SAMPLES, HELD_BACK = 12, 6
LEAST_VALUES, MOST_VALUES, MOST_AXES = 4, 4096, 5


@dataclass
class Case:
    """`model` is a torch module or an ONNX model. Each sample is a tuple of arrays, one for each input."""

    suite: str
    name: str
    model: object
    samples: list[tuple[np.ndarray, ...]]
    expected: list[list[np.ndarray]]

    @property
    def key(self) -> str:
        return f"{self.suite}.{self.name}"


def seeded(name: str) -> np.random.Generator:
    return np.random.default_rng(zlib.crc32(name.encode()))


def is_sizable(shape: tuple[int, ...]) -> bool:
    return 1 <= len(shape) <= MOST_AXES and LEAST_VALUES <= np.prod(shape) <= MOST_VALUES


def drawn_like(arrays: list[np.ndarray], name: str) -> list[tuple[np.ndarray, ...]]:
    """Floats are drawn anew from the range of the suite's own, as numbers that fp16 holds. The rest are rotated."""
    random = seeded(name)

    def draw(array: np.ndarray) -> np.ndarray:
        if array.dtype.kind != "f":
            return np.roll(array, random.integers(array.size), random.integers(array.ndim))
        finite = array[np.isfinite(array)]
        low, high = (finite.min(), finite.max()) if finite.size and 0 < np.ptp(finite) < 1e3 else (0.5, 1.5)
        return random.uniform(low, high, array.shape).astype(np.float16).astype(np.float32)

    return [tuple(map(draw, arrays)) for _ in range(SAMPLES + HELD_BACK)]


def is_usable(expected: list[list[np.ndarray]]) -> bool:
    """The outputs are real, finite and of one shape, and each depends on the inputs."""
    return bool(expected[0]) and all(
        column[0].dtype.name in ("float32", "int64", "int32", "bool")
        and all(one.shape == column[0].shape and one.size and np.isfinite(one).all() for one in column)
        and len({(one + 0).tobytes() for one in column[:SAMPLES]}) > SAMPLES // 2
        for column in zip(*expected, strict=True)
    )
