"""One of paritygate's own graph repairs has made the model wrong."""

from collections.abc import Iterator

from paritygate.pipeline._support.arrays import write_samples
from paritygate.pipeline._support.errors import ToolError, some
from paritygate.pipeline.diagnosis.case import Case
from paritygate.pipeline.diagnosis.evidence import Finding
from paritygate.pipeline.diagnosis.lab import RepairTrials
from paritygate.pipeline.diagnosis.repair_cause import REWRITE, repair_cause
from paritygate.schemas.verdict import Cause


def test(case: Case) -> Iterator[Finding]:
    if not case.lab or not (repairs := case.lab.repairs):
        return
    disproved = repairs.disprove(case.chosen)
    singly = len(repairs.names) > 1 and case.precision != "int8"  # an int8 build can take minutes
    suspects = [list(disproved)] if disproved else [*([name] for name in repairs.names if singly), repairs.names]
    cure = next((names for names in suspects if _passes_without(case, repairs, names)), None)
    fix = f"Set skip_repairs: [{', '.join(cure)}] on the target. With that the gate passes." if cure else REWRITE
    if disproved:
        yield from (Finding(repair_cause(name, change, fix)) for name, change in disproved.items())
    elif cure:
        message = f"The build is wrong with paritygate's own repair {some(cure)}, and right without."
        yield Finding(Cause(kind="repair", message=message, fix=fix, tried=bool(cure)))


def _passes_without(case: Case, repairs: RepairTrials, names: list[str]) -> bool:
    assert case.lab
    if not repairs.open_without:
        return False
    try:
        with repairs.open_without(names) as session:
            outputs = session.run_all(case.lab.samples, case.indices, f"Trying it without {some(names)}")
            return case.passes(write_samples(case.lab.workspace.scratch / "unrepaired.bin", outputs))
    except ToolError:  # as is usual: the repair is there for a reason
        return False
