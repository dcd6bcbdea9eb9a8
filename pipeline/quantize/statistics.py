"""Statistics of each product's input and output over the calibration set, in constant memory."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from paritygate.pipeline._support.arrays import Array, Arrays
from paritygate.pipeline.quantize.products import Product

PATCHES = 4096  # of the whole set, from which a layer's inputs' correlations are taken
KEPT_PATCHES = 384  # on which its noise is measured
BLOCK = 576  # inputs whose correlations are kept; 64 channels of a 3 × 3 convolution


@dataclass
class Statistics:
    # For the even and for the odd samples: each channel's least and greatest value.
    inputs: dict[int, Array] = field(default_factory=dict)
    outputs: dict[int, Array] = field(default_factory=dict)
    count: int = 0
    total: Array | float = 0.0
    moments: list[Array] = field(default_factory=list)  # of each block of inputs, summed
    patches: list[Array] = field(default_factory=list)

    @property
    def mean(self) -> Array:
        return np.asarray(self.total) / self.count


class Observer:
    """Collects `Statistics` by product. It must know the number of `samples`, to take a share from each."""

    def __init__(self, products: Sequence[Product], samples: int) -> None:
        self._products, self._samples, self._added = products, samples, 0
        self._random = np.random.default_rng(0)
        self.observed = {product.name: Statistics() for product in products}

    def add(self, values: Arrays) -> None:
        """`values` holds one sample's tensors by name. A product's output is optional."""
        ranges = {source: _range(values[source[0]], source[1]) for source in {one.source for one in self._products}}
        kept = KEPT_PATCHES * (self._added + 1) // self._samples - KEPT_PATCHES * self._added // self._samples
        self._added += 1
        for product in self._products:
            seen, (name, axis) = self.observed[product.name], product.source
            _widen(seen.inputs, self._added % 2, ranges[name, axis])
            if (output := values.get(str(product.next_bias[0].name))) is not None:
                _widen(seen.outputs, self._added % 2, _range(output, axis))
            if not values[name].size:
                continue
            patches = product.patches(values[name], max(PATCHES // self._samples, kept), self._random)
            seen.patches.append(patches[: max(kept, not seen.patches)].copy())
            seen.count, seen.total = seen.count + len(patches), seen.total + patches.sum(0, dtype=np.float64)
            for at, start in enumerate(range(0, patches.shape[1], BLOCK) if product.groups == 1 else ()):
                block = patches[:, start : start + BLOCK]
                if at < len(seen.moments):
                    seen.moments[at] += block.T @ block
                else:
                    seen.moments.append(block.T @ block)


def _range(values: Array, axis: int) -> Array:
    others = tuple(at for at in range(values.ndim) if at != axis % values.ndim)
    return np.stack([values.min(others, initial=np.inf), values.max(others, initial=-np.inf)])


def _widen(halves: dict[int, Array], half: int, new: Array) -> None:
    halves[half] = merged_range({0: halves.get(half, new), 1: new})


def merged_range(halves: Mapping[int, Array]) -> Array:
    """Each channel's least and greatest value over both halves of the set."""
    lows, highs = np.stack(list(halves.values()), 1)
    return np.stack([lows.min(0), highs.max(0)])
