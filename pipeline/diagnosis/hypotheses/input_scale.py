"""An input is multiplied or divided by the range of 8 or 16 bits, or by a thousand."""

from collections.abc import Iterator
from functools import partial

from paritygate.pipeline._support.arrays import Arrays
from paritygate.pipeline.diagnosis.case import Case
from paritygate.pipeline.diagnosis.evidence import Finding
from paritygate.schemas.verdict import Cause

_FACTORS = (255, 32768, 1000)


def test(case: Case) -> Iterator[Finding]:
    for port in case.ports:
        if port.dtype != "float32":
            continue
        for factor in _FACTORS:
            for gain, done, undo in (factor, "multiplied", "divided"), (1 / factor, "divided", "multiplied"):
                if evidence := case.reproduced_by(partial(_scaled, name=port.name, gain=gain)):
                    message = f'Input "{port.name}" is in effect {done} by {factor}: that reproduces it ({evidence}).'
                    fix = f"Take that step out of the file, or feed it values that are {undo} by {factor}."
                    yield Finding(Cause(kind="normalization", message=message, fix=fix), evidence.after)
                    return


def _scaled(sample: Arrays, name: str, gain: float) -> Arrays:
    return sample | {name: sample[name] * gain}
