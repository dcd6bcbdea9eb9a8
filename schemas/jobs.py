"""What `plan` writes for each stage. Private: a stage reruns exactly when its job file changes."""

from typing import Any

from paritygate.schemas._base import Schema
from paritygate.schemas.limits import Limits
from paritygate.schemas.params import App, Export, Input, Output, Precision, Quantize, Size


class Job(Schema):
    model: str
    tools: dict[str, str]
    sources: dict[str, str] = {}  # SHA-256 by path of the inputs that DVC cannot see


class CalibrateJob(Job):
    calibration: str
    validation: str | None
    max_samples: int | None
    inputs: dict[str, Input]
    sizes: list[Size]
    code: list[str]


class ExportJob(Job):
    checkpoint: str
    build: str | None
    build_args: dict[str, Any]
    prepare: str | None
    code: list[str]
    env: dict[str, str]
    weights_key: str | None
    trust_pickle: bool
    outputs: list[str]
    export: Export


class GateJob(Job):
    kinds: dict[str, Output]
    limits: Limits
    stated: Limits  # those of them that the user wrote


class ConvertJob(Job):
    target: str
    backend: str
    precision: Precision
    platform: str | None
    size: Size | None
    route: str
    options: dict[str, Any]
    quantize: Quantize
    app: dict[str, App]  # only for a backend whose outputs are recorded during the build
    detections: dict[str, Output]  # without them, a route whose rows come in another order would seem wrong


class TargetGateJob(GateJob):
    target: str
    float_limits: Limits
    app: dict[str, App]
    devices: list[str]
    test_vectors: bool


class ReleaseJob(Job):
    settings: dict[str, Any]
    targets: dict[str, dict[str, Any]]
