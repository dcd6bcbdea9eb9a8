"""How much noise a value of one sample may be expected to have, going by the other values of its magnitude."""

import numpy as np

from paritygate.pipeline._support.arrays import Array
from paritygate.pipeline.gate.pair import Pair

_OCTAVES = 40  # below the largest value; smaller ones count as that small
_MEAN_ROOT = 0.822  # of the magnitude of a standard normal value
_APART = np.subtract.outer(np.arange(_OCTAVES), np.arange(_OCTAVES))
_WEIGHTS = 0.25 ** np.abs(_APART)
_GROWTH = 2.0 ** (np.maximum(_APART, 0) / 2)  # rounding grows with a value, so smaller values understate it


def noise_at(pair: Pair, places: Array) -> Array:
    """The standard deviation of the error that is usual for the values at these flat indices, each without itself.

    It comes from the mean square root of the errors, which a few large ones hardly move.
    """
    values = np.abs(pair.reference)
    # A probability near 1 is as steady as one near 0.
    values = np.where(pair.profile.between_0_and_1, np.minimum(values, np.abs(1 - values)), values).ravel()
    exponents = np.frexp(np.maximum(values, 1e-30))[1]
    octaves = np.maximum(exponents - exponents.max() + _OCTAVES - 1, 0)
    roots = np.sqrt(np.abs(pair.error)).ravel()
    counts = np.bincount(octaves, None if pair.compared is None else pair.compared.ravel(), _OCTAVES)
    sums, own = np.bincount(octaves, roots, _OCTAVES), octaves[places]
    apart = _WEIGHTS * (_APART != 0)
    others = counts[own] - 1 + (apart @ counts)[own]
    total = np.maximum(sums[own] - roots[places], 0) + ((apart * _GROWTH) @ sums)[own]
    return np.divide(total, others * _MEAN_ROOT, out=np.full(len(places), np.inf), where=others > 0) ** 2
