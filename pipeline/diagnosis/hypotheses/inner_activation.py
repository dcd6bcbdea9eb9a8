"""At the first wrong layer an activation is missing, or there is one too many."""

from collections.abc import Iterator

from paritygate.pipeline.diagnosis.case import Case
from paritygate.pipeline.diagnosis.evidence import Finding, Part
from paritygate.pipeline.diagnosis.hypotheses.activation import wrong_activation
from paritygate.schemas.verdict import Cause

FIX = "Restore the activation in the converted graph."


def test(case: Case) -> Iterator[Finding]:
    wrong = case.layers.first_wrong
    if not wrong:
        return
    for node, values in wrong.without_activations():
        if evidence := case.scales.pair(wrong.expected[None], wrong.got[None], values[None], wrong.got[None], Part("")):
            message = f"The activation {node} is missing: leaving it out reproduces the layer's output ({evidence})."
            yield Finding(case.layers.at_node(node, Cause(kind="activation", message=message, fix=FIX)))
            return
    if found := wrong_activation(wrong.expected[None], wrong.got[None], case.scales, Part("")):
        message = f"In {wrong.figures.layer} {found[0]} ({found[1]})."
        yield Finding(Cause(kind="activation", message=message, fix=FIX), at_first_wrong_layer=True)
