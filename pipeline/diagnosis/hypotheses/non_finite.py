"""NaN or infinity, which in fp16 is usually an overflow."""

from collections.abc import Iterator

import numpy as np

from paritygate.pipeline._support.arrays import FP16_MAX
from paritygate.pipeline.diagnosis.case import Case
from paritygate.pipeline.diagnosis.evidence import Finding
from paritygate.schemas.verdict import Cause


def test(case: Case) -> Iterator[Finding]:
    wrong = case.layers.first_wrong
    broken = [(f'Output "{name}"', got) for name, got in case.got.items() if not np.isfinite(got).all()]
    if wrong and not np.isfinite(wrong.got).all():  # a later division or ReLU can turn it back into numbers
        broken.append((f"The output of {wrong.figures.layer}", wrong.got))
    if not broken:
        return
    message = f"{broken[0][0]} is NaN or infinite in {np.mean(~np.isfinite(broken[0][1])):.2%} of its values."
    fix = "Look for a division by zero, a fully masked attention row, or values beyond the precision's range."
    if wrong and wrong.peak > FP16_MAX and case.precision != "fp32":
        message += f" The reference reaches {wrong.peak:.3g} there, and fp16 ends at {FP16_MAX}."
        fix = "Scale the values down before that layer, or use a built-in normalisation in place of a written one."
    yield Finding(Cause(kind="non_finite", message=message, fix=fix), at_first_wrong_layer=True)
