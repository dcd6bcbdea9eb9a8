"""Python read an input's size, and the trace froze the one that it saw."""

from collections.abc import Iterator

from paritygate.pipeline.diagnosis.case import Case
from paritygate.pipeline.diagnosis.evidence import Finding
from paritygate.schemas.verdict import Cause


def test(case: Case) -> Iterator[Finding]:
    """The model was traced on the first sample. Sizes are diagnosed in order, so the first size has passed."""
    if not (lab := case.lab) or not lab.may_be_traced:
        return
    traced, failing = lab.samples[0], lab.samples[case.chosen[0]]
    if all(traced[name].shape == one.shape for name, one in failing.items()) or not lab.torch:
        return
    right, wrong = (lab.torch.remote.traced_reads(sample) for sample in (traced, failing))
    if differing := [(one, other) for one, other in zip(right, wrong, strict=False) if one != other]:
        (where, frozen), (_, needed) = differing[0]
        message = (
            f"At {where} Python reads a size as a number, and tracing froze it. It is {frozen} at the first size, "
            f"where the graph is right, and {needed} at {case.reference.size}."
        )
        fix = "Use the size as it is, without int() or float() around it. Or give the input one fixed size."
        yield Finding(Cause(kind="traced_branch", message=message, fix=fix))
