"""Python read a value out of a tensor, and the trace froze what it got."""

from collections.abc import Iterator

import numpy as np

from paritygate.pipeline.diagnosis.case import Case
from paritygate.pipeline.diagnosis.evidence import Finding
from paritygate.schemas.verdict import Cause


def test(case: Case) -> Iterator[Finding]:
    lab = case.lab
    # The traced sample, at least, must come out right. Another size may have no such sample; the first was traced.
    if not lab or not lab.may_be_traced or not lab.torch:
        return
    good = case.indices[int(np.argmin(case.errors))] if min(case.errors) <= case.scales.noise() else 0
    if good in case.indices and min(case.errors) > case.scales.noise():
        return
    right, wrong = (lab.torch.remote.python_reads(lab.samples[index]) for index in (good, case.chosen[0]))
    if differing := next(((one, other) for one, other in zip(right, wrong, strict=False) if one != other), None):
        (where, frozen), (_, needed) = differing
        labels, count = case.reference.labels, sum(error > case.scales.noise() for error in case.errors)
        message = (
            f"At {where} Python reads a tensor's value, and tracing froze it. It is {frozen} on {labels[good]}, "
            f"where the graph is right, and {needed} on {labels[case.chosen[0]]}; {count} samples are wrong."
        )
        fix = "Compute both sides and choose with torch.where, or keep the value a tensor."
        yield Finding(Cause(kind="traced_branch", message=message, fix=fix))
