"""A softmax over another axis than the reference's."""

from collections.abc import Iterator

import numpy as np

from paritygate.pipeline._support.arrays import Array, rms
from paritygate.pipeline.diagnosis.case import Case
from paritygate.pipeline.diagnosis.evidence import Finding, Part, Scales
from paritygate.schemas.verdict import Cause

FIX = "Set the softmax's axis. ncnn counts axes without the batch: in a .param it is `0=AXIS 1=1`."
SUM_TOLERANCE = 0.2  # int8 rounds many small probabilities to zero
SCALING_STEPS = 200


def test(case: Case) -> Iterator[Finding]:
    for part, expected, got in case.wrong_pairs():
        if found := wrong_axis(expected, got, case.scales):
            cause = Cause(kind="softmax_axis", message=f"In {part} {found}.", fix=FIX)
            yield Finding(cause, 0.0, frozenset([part.output]), at_first_wrong_layer=True)


def wrong_axis(expected: Array, got: Array, scales: Scales) -> str | None:
    """A phrase that names the wrong axis, if a softmax over another axis explains `got`."""

    def off(values: Array, axis: int) -> float:
        sums = values.sum(axis)[~masked.all(axis)]
        return rms(sums - 1) if sums.size and values.min() >= -0.01 else np.inf

    masked = np.abs(expected) < 1e-30
    got = np.where(masked, 0, got)
    axes = range(1, expected.ndim)
    right = next((axis for axis in axes if expected.shape[axis] > 1 and off(expected, axis) < 1e-3), None)
    if right is None or off(got, right) < SUM_TOLERANCE / 4:
        return None
    for axis in sorted((one for one in axes if one != right), key=lambda one: off(got, one)):
        if off(got, axis) < min(SUM_TOLERANCE, off(got, right) / 4):
            predicted = np.where(masked, 0, _over_other_axis(expected, got, right, axis))
            if evidence := scales.pair(expected, got, predicted, got, Part("", 0)):
                lengths = f"axis {axis - 1} ({got.shape[axis]} values), not axis {right - 1} ({got.shape[right]})"
                return f"the softmax runs over {lengths}: that reproduces it ({evidence})"
    return None


def _over_other_axis(expected: Array, got: Array, right: int, used: int) -> Array:
    """Predicts `got` as the softmax of the same logits over the axis `used`.

    Probabilities give their logits up to one offset for each row, and the rows' sums in `got` fix those offsets.
    """
    predicted, sums = expected + 1e-30, got.sum(right, keepdims=True) + 1e-30
    for _ in range(SCALING_STEPS if expected.size < 1e6 else 20):
        predicted = predicted * sums / predicted.sum(right, keepdims=True)
        predicted = predicted / predicted.sum(used, keepdims=True)
    return predicted
