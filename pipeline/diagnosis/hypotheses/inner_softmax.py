"""The first wrong layer is a softmax over the wrong axis."""

from collections.abc import Iterator

from paritygate.pipeline.diagnosis.case import Case
from paritygate.pipeline.diagnosis.evidence import Finding
from paritygate.pipeline.diagnosis.hypotheses.softmax_axis import FIX, wrong_axis
from paritygate.schemas.verdict import Cause


def test(case: Case) -> Iterator[Finding]:
    wrong = case.layers.first_wrong
    if wrong and (found := wrong_axis(wrong.expected[None], wrong.got[None], case.scales)):
        cause = Cause(kind="softmax_axis", message=f"In {wrong.figures.layer} {found}.", fix=FIX)
        yield Finding(cause, at_first_wrong_layer=True)
