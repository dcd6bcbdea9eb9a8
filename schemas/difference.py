"""What `diff --json` prints. It starts as a verdict does."""

from typing import Literal

from pydantic import Field

from paritygate.schemas._base import Schema
from paritygate.schemas.verdict import Cause


class DiffLimits(Schema):
    """How much worse a release may be than the one before. Each growth is a share of the earlier figure."""

    max_metric_drop: float = Field(0.01, ge=0)
    max_error_growth: float = Field(1.0, ge=0)
    max_size_growth: float = Field(0.1, ge=0)
    max_latency_growth: float = Field(0.2, ge=0)
    min_agreement: float | None = Field(None, ge=0, le=1, description="Unset: 0.9 on samples, 0.5 on test vectors.")
    allow_breaking: bool = False


class Change(Schema):
    topic: Literal["inputs", "settings", "tools", "repairs", "interface"]
    key: str
    old: str | None
    new: str | None
    breaking: bool = False


class Figure(Schema):
    name: str
    unit: Literal["bytes", "ms", "score", "count", ""] = ""
    old: float | None
    new: float | None
    limit: str | None = Field(None, description="The allowance that it is past, if any.")


class Agreement(Schema):
    """How far the two releases answer alike, on the same inputs."""

    output: str | None = Field(description="None where the two are the same files with the same settings.")
    size: str | None = None
    agreement: float = Field(description="The share of decisions that stay, or of inputs whose outputs are alike.")
    error: float | None = Field(description="Of the new outputs, with the old as the reference. None if they are NaN.")
    inputs: str = Field(description="How many ran, and of what sort.")
    limit: float

    @property
    def passed(self) -> bool:
        return self.agreement >= self.limit


class ReleaseDifference(Schema):
    passed: bool
    causes: list[Cause]
    model: str
    changes: list[Change]
    targets: dict[str, list[Figure]] = Field(description="For each target of both releases, and for `onnx`.")
    answers: dict[str, list[Agreement]] = Field({}, description="For each of those that could run.")
    notes: list[str]
