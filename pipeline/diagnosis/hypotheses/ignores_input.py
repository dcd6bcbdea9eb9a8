"""The outputs do not respond to an input."""

from collections.abc import Iterator

import numpy as np

from paritygate.pipeline.diagnosis.case import Case
from paritygate.pipeline.diagnosis.evidence import Finding
from paritygate.pipeline.diagnosis.wording import variation_kept
from paritygate.schemas.verdict import Cause

DEAD_BELOW = 1e-3
FIX = "Check that the input is fed, under the right name, and was not traced as a constant."


def test(case: Case) -> Iterator[Finding]:
    dead = [name for name in case.wrong_outputs if name in case.comparable and variation_kept(case, name) < DEAD_BELOW]
    if dead:
        message = f'Output "{dead[0]}" is the same for every sample, while the reference\'s varies.'
        yield Finding(Cause(kind="ignores_input", message=message, fix=FIX), outputs=frozenset(dead))
    elif len(case.ports) > 1 and case.lab and case.lab.source and case.lab.candidate:
        for port in case.ports:
            if found := _ignored(case, port.name):
                yield Finding(Cause(kind="ignores_input", message=found, fix=FIX))


def _ignored(case: Case, name: str) -> str | None:
    assert case.lab and case.lab.source
    values = case.inputs[0][name]
    for description, fixed in ("ones", np.ones_like(values)), ("zeros", np.zeros_like(values)):
        if evidence := case.reproduced_by(lambda sample, fixed=fixed: sample | {name: fixed}):  # type: ignore[misc]
            return f'Input "{name}" is taken as all {description}: that reproduces it ({evidence}).'
    assert case.lab.candidate
    moved = []
    for session in case.lab.source, case.lab.candidate:
        own, other = case.run(session), case.run(session, lambda sample: sample | {name: values})
        moved.append(max(case.error(part, own, other) for part in case.parts))
    if moved[0] > case.scales.noise() and moved[1] < DEAD_BELOW * moved[0]:
        return f'Changing input "{name}" moves the reference by {moved[0]:.2g} and this model by {moved[1]:.2g}.'
    return None
