"""Small values share an int8 tensor with large ones, and its step rounds them away."""

from collections.abc import Iterator

import numpy as np

from paritygate.pipeline.diagnosis.case import Case
from paritygate.pipeline.diagnosis.evidence import Evidence, Finding, gap, yardstick
from paritygate.pipeline.diagnosis.wording import keep_in_float
from paritygate.schemas.verdict import Cause

LEVELS = 256


def test(case: Case) -> Iterator[Finding]:
    for part in case.wrong:
        if part.axis is None or part.output not in case.comparable:
            continue
        whole = case.got[part.output]
        levels = np.unique(whole.astype(np.float32))
        if not 2 < len(levels) <= LEVELS:
            continue
        step = float(np.diff(levels).min())
        expected, got = part.of(case.expected[part.output]), part.of(whole)
        predicted = np.round((expected - levels[0]) / step) * step + levels[0]
        unit = yardstick(expected)
        evidence = Evidence(
            gap(expected, got, unit), gap(np.where(abs(predicted) < step / 1e3, 0, predicted), got, unit)
        )
        if step > unit and case.scales.weigh({part: evidence}):
            message = (
                f"In {part} values up to {np.abs(expected).max():.3g} share one int8 scale with values up to "
                f"{np.abs(levels).max():.3g}. Rounding to its step of {step:.3g} reproduces it ({evidence})."
            )
            fix = f"{keep_in_float(case)}, or return them as separate outputs."
            cause = Cause(kind="quantization", message=message, fix=fix)
            yield Finding(case.layers.at_output(part.output, cause), evidence.after, frozenset([part.output]))
