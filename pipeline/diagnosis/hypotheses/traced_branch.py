"""Python read a size or a value out of a tensor, and the trace froze what it got."""

from collections.abc import Iterator

import numpy as np

from paritygate.pipeline.diagnosis.case import Case
from paritygate.pipeline.diagnosis.evidence import Finding
from paritygate.pipeline.probes.frozen import find_frozen


def test(case: Case) -> Iterator[Finding]:
    """The traced sample, at least, comes out right. Sizes go in order, so if it is not here, it has passed."""
    if not (lab := case.lab) or not lab.may_be_traced:
        return
    good = case.indices[int(np.argmin(case.errors))] if min(case.errors) <= case.scales.noise() else 0
    if (good in case.indices and min(case.errors) > case.scales.noise()) or not lab.torch:
        return
    wrong = case.chosen[0]
    label = case.reference.labels[wrong] + (f" at {case.reference.size}" if case.reference.size else "")
    if cause := find_frozen(lab.torch.remote, lab.samples[good], lab.samples[wrong], label):
        yield Finding(cause)
