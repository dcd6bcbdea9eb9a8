"""The experiment that the hypotheses about a rearranged input share."""

from collections.abc import Iterator, Sequence

from paritygate.pipeline.diagnosis.case import Case, Change
from paritygate.pipeline.diagnosis.evidence import Finding
from paritygate.schemas.verdict import Cause


def try_changes(case: Case, changes: Sequence[Change], kind: str, message: str, fix: str) -> Iterator[Finding]:
    """Yields a finding for the first change of the inputs with which the reference answers as the candidate did."""
    for change in changes:
        if evidence := case.reproduced_by(change):
            shown = f"{message} Doing the same to the reference reproduces it ({evidence})."
            yield Finding(Cause(kind=kind, message=shown, fix=fix), evidence.after)
            return
