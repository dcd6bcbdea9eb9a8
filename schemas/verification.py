"""What `verify --json` and `preprocessors --json` print. Both start as a verdict does."""

from typing import Literal

from paritygate.schemas._base import Schema
from paritygate.schemas.verdict import Cause, Verdict


class TargetResult(Schema):
    status: Literal["passed", "failed", "not run"]
    reason: str | None = None
    verdict: Verdict | None = None


class Verification(Schema):
    passed: bool
    causes: list[Cause]
    model: str
    problems: list[str]
    targets: dict[str, TargetResult]


class Difference(Schema):
    """What changes when the first preprocessor takes one step from the second."""

    step: Literal["channel_order", "normalization", "resize", "decoder", "all"]
    description: str
    pixel_difference: float
    largest_pixel_difference: float
    error: float
    agreement: float | None
    worst_sample: str
    answers: tuple[str, str]


class PreprocessorComparison(Schema):
    passed: bool
    causes: list[Cause]
    first: str
    second: str
    samples: int
    differences: list[Difference]
