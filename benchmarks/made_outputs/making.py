"""A case, and the noise that a correct build of each precision adds."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.ndimage import gaussian_filter

from paritygate.pipeline._support.arrays import Array, Arrays

PRECISIONS = ("fp32", "fp16", "int8")
NOISE = {"fp32": 3e-6, "fp16": 3e-3, "int8": 0.06}  # of a value's spread, as in the middle of the measured builds
Random = np.random.Generator


@dataclass(frozen=True)
class Case:
    name: str
    correct: bool
    precision: str
    reference: Arrays
    candidate: Arrays
    kinds: dict[str, str] = field(default_factory=dict)


def case(name: str, correct: bool, precision: str, reference: Any, candidate: Any, kind: str | None = None) -> Case:
    """An array is the output `y`. Of several outputs, the first gets the kind."""
    sides = [one if isinstance(one, dict) else {"y": one} for one in (reference, candidate)]
    stored = [{key: one.astype("f") if one.dtype == float else one for key, one in side.items()} for side in sides]
    return Case(name, correct, precision, stored[0], stored[1], {next(iter(sides[0])): kind} if kind else {})


def noisy(random: Random, values: Array, precision: str, gain: float = 1.0) -> Array:
    """Noise as real builds have it: a part that the weights fix for each place, and samples that are harder."""
    harder = random.lognormal(0, 0.3, (len(values),) + (1,) * (values.ndim - 1))
    noise = 0.8 * random.normal(size=values.shape) * harder + 0.5 * random.normal(size=values.shape[1:])
    return values + noise * values.std(0).mean() * NOISE[precision] * gain


def stored(values: Array, precision: str) -> Array:
    """As the output tensor holds them."""
    if precision == "int8":
        step = (values.max() - min(values.min(), 0)) / 255
        return np.round(values / step) * step
    with np.errstate(over="ignore"):
        return values.astype(np.float16 if precision == "fp16" else np.float32).astype(float)


def build(random: Random, values: Array, precision: str, gain: float = 1.0) -> Array:
    return stored(noisy(random, values, precision, gain), precision)


def smooth(random: Random, shape: tuple[int, ...], width: float = 4) -> Array:
    """Maps of unit spread that vary slowly over their last two axes."""
    maps = gaussian_filter(random.normal(size=shape), width, axes=(-2, -1), mode="wrap")
    return maps / maps.std()


def changed(values: Array, place: Any, new: Any = None, *, add: Any = 0, times: Any = 1) -> Array:
    result = values.copy()
    result[place] = result[place] * times + add if new is None else new
    return result
