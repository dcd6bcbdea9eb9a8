"""A mask or another sentinel is missing, misplaced or of another value."""

from collections.abc import Iterator

import numpy as np

from paritygate.pipeline.diagnosis.case import Case
from paritygate.pipeline.diagnosis.evidence import Finding, Part
from paritygate.schemas.verdict import Cause

FIX = "Check that the mask's input is fed, and that the step which writes the value is converted and not clipped."


def test(case: Case) -> Iterator[Finding]:
    for name in case.wrong_outputs:
        sentinels = case.reference.profiles[name].sentinels
        if not sentinels or name not in case.comparable:
            continue
        expected, got = case.expected[name], case.got[name]  # the sentinels that match are zero on both sides
        lost, added = sentinels.at(expected), sentinels.at(got) & ~sentinels.at(expected)
        rest = [{name: np.where(lost | added, 0, side)} for side in (expected, got)]
        if (lost | added).any() and case.error(Part(name), *rest) <= case.scales.noise():
            example = f", such as {expected[lost][0]:.4g} coming out as {got[lost][0]:.4g}" if lost.any() else ""
            message = (
                f'In {len(got)} samples of output "{name}", {lost.sum()} masked values are lost{example}, and '
                f"{added.sum()} others are masked instead. All other values are right."
            )
            yield Finding(Cause(kind="mask", message=message, fix=FIX), 0.0, frozenset([name]), True)
