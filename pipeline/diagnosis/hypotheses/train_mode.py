"""The model was exported with dropout on, or with BatchNorm using each input's own statistics."""

from collections.abc import Iterator

from paritygate.pipeline.diagnosis.case import Case
from paritygate.pipeline.diagnosis.evidence import Finding, stack
from paritygate.schemas.verdict import Cause

FIX = "Call model.eval() before tracing or exporting it, and pass training=self.training to F.dropout."


def test(case: Case) -> Iterator[Finding]:
    lab = case.lab
    if not lab or lab.float_error is not None or not case.comparable:
        return
    # The converters drop dropout, so a runtime whose outputs do not repeat has another fault.
    if lab.candidate_graph and (change := case.unsteadiness()):
        message = f"The same input gives outputs {change:.2g} apart on two runs, as dropout does."
        yield Finding(Cause(kind="train_mode", message=message, fix=FIX), at_first_wrong_layer=True)
    elif lab.torch:
        predicted = stack(lab.torch.remote.run_on_own_statistics(sample) for sample in case.inputs)
        if evidence := case.weigh(predicted, case.got):
            message = f"BatchNorm uses each input's own statistics. PyTorch in train mode reproduces it ({evidence})."
            yield Finding(Cause(kind="train_mode", message=message, fix=FIX), evidence.after, at_first_wrong_layer=True)
