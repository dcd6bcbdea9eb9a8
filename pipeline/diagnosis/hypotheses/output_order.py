"""Right values under the wrong names."""

from collections.abc import Iterator

from paritygate.pipeline.diagnosis.case import Case
from paritygate.pipeline.diagnosis.evidence import Finding, gap, yardstick
from paritygate.schemas.verdict import Cause


def test(case: Case) -> Iterator[Finding]:
    taken_from = {}
    for name in case.wrong_outputs:
        expected = case.expected[name]
        errors = {other: gap(expected, got, yardstick(expected)) for other, got in case.got.items()}
        if errors and (best := min(errors, key=errors.__getitem__)) != name:
            taken_from[name] = best
    mended = {name: case.got[other] for name, other in taken_from.items()}
    if mended and (evidence := case.weigh(case.expected, mended, only=list(mended))):
        moves = ", ".join(f'"{name}" comes out as "{other}"' for name, other in taken_from.items())
        fix = "Fetch outputs by name, not by position or in sorted order; the manifest lists the names."
        cause = Cause(kind="output_order", message=f"Outputs are swapped: {moves} ({evidence}).", fix=fix)
        yield Finding(cause, evidence.after, frozenset(mended))
