"""With no float build to compare with: every layer is within its precision's noise, and the noise adds up."""

from collections.abc import Iterator

from paritygate.pipeline.diagnosis.case import Case
from paritygate.pipeline.diagnosis.evidence import Finding
from paritygate.pipeline.diagnosis.hypotheses.lost_precision import LAYERS_NAMED, loss


def test(case: Case) -> Iterator[Finding]:
    search = case.layers
    followed = len(search.figures) > LAYERS_NAMED and search.exposing == "none"
    if case.precision != "fp32" and followed and not search.first_wrong:
        largest = max(layer.own_error for layer in search.figures)
        yield loss(case, f"On the same inputs no layer is off by more than {largest:.2g}: small errors add up.")
