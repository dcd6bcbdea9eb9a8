"""One layer gets right inputs and gives a wrong output."""

from collections.abc import Iterator

from paritygate.pipeline.diagnosis.case import Case
from paritygate.pipeline.diagnosis.evidence import Finding
from paritygate.schemas.verdict import Cause


def test(case: Case) -> Iterator[Finding]:
    search, another_way = case.layers, case.lab and case.lab.another_way
    if wrong := search.first_wrong:
        figures = wrong.figures
        message = (
            f"{figures.layer} ({figures.type}) is wrong: on the same inputs as the reference "
            f"it is off by {figures.own_error:.2g}, where the layers before add at most {wrong.largest_before:.2g}."
        )
        yield Finding(Cause(kind="operator", message=message, fix=another_way), at_first_wrong_layer=True)
    elif search.exposing == "mends":
        message = (
            "The fault goes away when the intermediates are exposed, so it lies in an optimisation that fuses layers."
        )
        yield Finding(Cause(kind="operator", message=message, fix=another_way))
    elif change := case.unsteadiness():
        message = f"The same input gives outputs {change:.2g} apart on two runs: a layer reads memory that none wrote."
        yield Finding(Cause(kind="operator", message=message, fix=another_way))
