"""Telling an output of class numbers or ids from one of quantities."""

from collections.abc import Sequence

import numpy as np

from paritygate.pipeline._support.arrays import Array, evenly
from paritygate.pipeline.gate.profile import Profile

FEW_LEVELS = 32
SMOOTH_BELOW = 0.5  # of the standard deviation; between unrelated class numbers the median step is about 1
_DECIDING_KINDS = {"classes", "labels", "mask", "sequence"}
_SAMPLES_READ = 8


def is_discrete(kind: str, profile: Profile, reference: Sequence[Array], candidate: Sequence[Array]) -> bool:
    """Integers and booleans are, but for an image or audio in 8 or 16 bits.

    Floats are if both sides hold only whole numbers, and either the kind says so or they take few values.
    """
    dtype = reference[0].dtype
    if dtype.kind != "f":
        return kind in _DECIDING_KINDS or dtype.itemsize > 2 or not _is_signal(evenly(reference, _SAMPLES_READ))
    if not profile.whole.all() or profile.sentinels:
        return False
    few = kind in _DECIDING_KINDS or len(np.unique(evenly(reference, _SAMPLES_READ))) <= FEW_LEVELS
    return few and all(np.array_equal(sample, np.round(sample)) for sample in candidate)


def _is_signal(samples: list[Array]) -> bool:
    """A signal takes many values, and moves between neighbours in small steps."""
    values = np.stack([np.atleast_1d(sample) for sample in samples]).astype(np.float32)
    steps = np.abs(np.diff(values, axis=1 + int(np.argmax(values.shape[1:]))))
    if len(np.unique(values)) <= FEW_LEVELS or not steps.any():
        return False
    return bool(np.median(steps[steps > 0]) < SMOOTH_BELOW * values.std())
