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
    allow_breaking: bool = False


class Change(Schema):
    topic: Literal["inputs", "settings", "tools", "repairs", "interface"]
    key: str
    old: str | None
    new: str | None
    breaking: bool = False


class Figure(Schema):
    name: str
    unit: Literal["bytes", "ms", "score", ""] = ""
    old: float | None
    new: float | None
    limit: str | None = Field(None, description="The allowance that it is past, if any.")


class ReleaseDifference(Schema):
    passed: bool
    causes: list[Cause]
    model: str
    changes: list[Change]
    targets: dict[str, list[Figure]] = Field(description="For each target of both releases, and for `onnx`.")
    notes: list[str]
