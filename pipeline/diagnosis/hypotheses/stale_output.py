"""Each answer belongs to the sample before."""

from collections.abc import Iterator

from paritygate.pipeline.diagnosis.case import Case
from paritygate.pipeline.diagnosis.evidence import Finding, Part, stack
from paritygate.schemas.verdict import Cause

SAMPLES = 9


def test(case: Case) -> Iterator[Finding]:
    expected = stack(case.references[:SAMPLES])
    got = stack(case.outputs[:SAMPLES])
    for name in (name for name in case.wrong_outputs if name in case.comparable):
        if evidence := case.scales.pair(
            expected[name][1:], got[name][1:], expected[name][:-1], got[name][1:], Part("")
        ):
            message = f'Output "{name}" is that of the previous sample ({evidence}).'
            fix = "Copy an output before the next run, and use a new extractor for each sample."
            yield Finding(Cause(kind="ignores_input", message=message, fix=fix), evidence.after, frozenset([name]))
