"""Every check, in the order of a verdict. docs/gate.md says what each one finds."""

from paritygate.pipeline.gate.checks.agreement import Agreement, SampleAgreement
from paritygate.pipeline.gate.checks.base import Check
from paritygate.pipeline.gate.checks.cosine import Cosine
from paritygate.pipeline.gate.checks.error import Error, OutlierError, SampleError
from paritygate.pipeline.gate.checks.slices import SliceError
from paritygate.pipeline.gate.checks.systematic_changes import SystematicChanges
from paritygate.pipeline.gate.checks.systematic_error import SystematicError
from paritygate.pipeline.gate.checks.variation import VariationError

CHECKS: list[type[Check]] = [
    Cosine,
    Error,
    SampleError,
    OutlierError,
    SliceError,
    VariationError,
    SystematicError,
    SystematicChanges,
    Agreement,
    SampleAgreement,
]
