"""The model was exported with dropout on, or with BatchNorm using each input's own statistics."""

from collections.abc import Iterator

import numpy as np

from paritygate.pipeline.arrays import Arrays
from paritygate.pipeline.diagnosis.case import Case
from paritygate.pipeline.diagnosis.evidence import Finding, stack
from paritygate.schemas.verdict import Cause

FIX = "Call model.eval() before tracing or exporting it, and pass training=self.training to F.dropout."


def test(case: Case) -> Iterator[Finding]:
    lab = case.lab
    if not lab or lab.float_error is not None or not case.comparable:
        return
    if lab.candidate and (
        change := _unsteadiness(case, case.run(lab.candidate, count=2), case.run(lab.candidate, count=2))
    ):
        message = f"The same input gives outputs {change:.2g} apart on two runs, as dropout does."
        yield Finding(Cause(kind="train_mode", message=message, fix=FIX), at_first_wrong_layer=True)
    elif lab.torch:
        predicted = stack(lab.torch.child.call("run_on_own_statistics", sample) for sample in case.inputs)
        if evidence := case.weigh(predicted, case.got):
            message = f"BatchNorm uses each input's own statistics. PyTorch in train mode reproduces it ({evidence})."
            yield Finding(Cause(kind="train_mode", message=message, fix=FIX), evidence.after, at_first_wrong_layer=True)


def _unsteadiness(case: Case, first: Arrays, second: Arrays) -> float:
    change = max(case.error(part, first, second) for part in case.parts)
    return change if case.scales.noise() < change < np.inf else 0.0
