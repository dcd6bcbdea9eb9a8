"""Right values in the wrong order of axes."""

from collections.abc import Iterator
from itertools import permutations

import numpy as np

from paritygate.pipeline._support.arrays import Array
from paritygate.pipeline.diagnosis.case import Case
from paritygate.pipeline.diagnosis.evidence import Finding
from paritygate.schemas.verdict import Cause

MAX_AXES = 5


def test(case: Case) -> Iterator[Finding]:
    for name in case.wrong_outputs:
        expected, got = case.expected[name], case.got.get(name)
        if got is None or got.size != expected.size:
            continue
        for description, mended in _rearranged(got, expected.shape):
            if evidence := case.weigh(case.expected, {name: mended}, only=[name]):
                message = f'Output "{name}" holds the right values, {description} ({evidence}).'
                fix = "Mend the last transpose or reshape, or read the output in that order."
                yield Finding(Cause(kind="output_layout", message=message, fix=fix), evidence.after, frozenset([name]))
                break


def _rearranged(got: Array, shape: tuple[int, ...]) -> Iterator[tuple[str, Array]]:
    if got.shape != shape:
        yield f"in shape {list(got.shape[1:])}", got.reshape(shape)
    axes = [axis for axis, length in enumerate(shape[1:]) if length > 1][:MAX_AXES]
    for order in list(permutations(axes))[1:]:
        moved = dict(zip(axes, order, strict=True))
        perm = [moved.get(axis, axis) for axis in range(len(shape) - 1)]
        full = [0, *(axis + 1 for axis in perm)]
        yield f"with its axes in the order {perm}", got.reshape([shape[i] for i in full]).transpose(np.argsort(full))
        yield f"reshaped where a transpose by {perm} belongs", got.reshape(shape).transpose(full).reshape(shape)
