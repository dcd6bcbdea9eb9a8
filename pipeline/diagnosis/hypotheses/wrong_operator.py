"""One layer gets right inputs and gives a wrong output."""

from collections.abc import Iterator

from paritygate.pipeline.diagnosis.case import Case
from paritygate.pipeline.diagnosis.evidence import Finding
from paritygate.schemas.verdict import Cause


def test(case: Case) -> Iterator[Finding]:
    search = case.layers
    if wrong := search.first_wrong:
        figures = wrong.figures
        message = (
            f"{figures.layer} ({figures.type}) is wrong: on the same inputs as the reference "
            f"it is off by {figures.own_error:.2g}, where the layers before add at most {wrong.largest_before:.2g}."
        )
        fix = "Try another `route`, `export.opset` or `export.exporter`, or write that operation another way."
        yield Finding(Cause(kind="operator", message=message, fix=fix), at_first_wrong_layer=True)
    elif search.exposing == "mends":
        message = (
            "The fault goes away when the intermediates are exposed, so it lies in an optimisation that fuses layers."
        )
        fix = "Try another `route`, or switch optimisations off in the target's `options`."
        yield Finding(Cause(kind="operator", message=message, fix=fix))
