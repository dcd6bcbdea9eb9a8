"""An output that is the right one times a constant, or plus one."""

from collections.abc import Iterator

import numpy as np

from paritygate.pipeline._support.arrays import Array, rms
from paritygate.pipeline.diagnosis.case import Case
from paritygate.pipeline.diagnosis.evidence import Finding
from paritygate.schemas.verdict import Cause

MIN_CHANGE = 0.02


def test(case: Case) -> Iterator[Finding]:
    for part, expected, got in case.wrong_pairs():
        for factor, offset in _fits(expected.ravel(), got.ravel()):
            changed = abs(factor - 1) > MIN_CHANGE or abs(offset) > MIN_CHANGE * rms(expected)
            if not factor or not changed:
                continue
            if evidence := case.scales.pair(expected, got, expected, (got - offset) / factor, part, fitted=True):
                plus = f" {'plus' if offset > 0 else 'minus'} {abs(offset):.4g}" if offset else ""
                message = f"The values of {part} are the reference's times {factor:.4g}{plus} ({evidence})."
                fix = "Look for a scale that is applied twice or left out, such as a dequantisation's."
                cause = Cause(kind="output_scale", message=message, fix=fix)
                yield Finding(cause, evidence.after, frozenset([part.output]), at_first_wrong_layer=True)
                break


def _fits(expected: Array, got: Array) -> Iterator[tuple[float, float]]:
    if expected.std():
        yield float(expected @ got / (expected @ expected)), 0.0
        factor = float(np.mean((expected - expected.mean()) * got) / expected.var())
        yield factor, float(got.mean() - factor * expected.mean())
