"""A release's manifest.json, format version 1. It holds no time or absolute path, and names no sample or label."""

from typing import Any, Literal

from pydantic import Field

from paritygate.schemas._base import Schema
from paritygate.schemas.bundle import Runtime
from paritygate.schemas.cost import Cost
from paritygate.schemas.limits import Limits
from paritygate.schemas.params import Output
from paritygate.schemas.ports import Port
from paritygate.schemas.verdict import Verdict


class Attempt(Schema):
    route: str
    outcome: str


class Quantization(Schema):
    method: str
    keep_float: list[str]
    samples: int


class ReleasedGraph(Schema):
    file: str = Field(description="For a model in parts, the folder of their graphs.")
    exporter: str
    opset: int
    inputs: list[Port]
    outputs: list[Port]
    export_gate: Verdict
    simplify_gate: Verdict


class ReleasedTarget(Schema):
    backend: str
    precision: str
    platform: str | None
    settings: dict[str, Any]
    files: list[str] = Field(description="The model itself; the rest of the folder is the bundle around it.")
    route: str
    attempts: list[Attempt]
    repairs: list[str]
    left_out: dict[str, str] = Field({}, description="Each repair that was tried and not used, with the reason.")
    conditions: list[str] = Field([], description="What the repairs assume about the data.")
    kept_in_fp32: list[str] = Field([], description="ncnn: the layers whose fp16 is switched off.")
    runtime: Runtime | None = None
    quantization: Quantization | None
    cost: Cost | None = Field(None, description="Of one call. Of a model in parts, of one whole sample.")
    inputs: list[Port]
    outputs: list[Port]
    tools: dict[str, str]
    ran_on: list[str]
    shipped_bytes_ran: bool = Field(description="false where only a simulator ran the build in memory.")
    reproducible: Literal["bytes", "outputs"] = Field(description="What a second build repeats exactly.")
    test_vectors: int
    limits: Limits
    arm_limits: Limits | None = Field(None, description="Those that hold where it computes in fp16 on a CPU.")
    gate: Verdict


class Manifest(Schema):
    version: Literal[1] = 1
    model: str
    checkpoint_sha256: str
    calibration_sha256: str = Field(description="Of the decoded samples that the gates ran.")
    inputs_sha256: str = Field(description="Of all settings, code, data and tool versions; `verify --current` uses it.")
    settings: dict[str, Any]
    tools: dict[str, str]
    sources: dict[str, str] = Field({}, description="SHA-256 of your modules, and of what the model's code opened.")
    packages: dict[str, str] = Field({}, description="The version of each package that it imported.")
    output_kinds: dict[str, Output]
    class_names: dict[str, list[str]] = Field({}, description="By output, the name of each class number.")
    labels_sha256: str | None = Field(None, description="Of the labels that the gates were held to.")
    onnx: ReleasedGraph
    targets: dict[str, ReleasedTarget]
    parts: dict[str, "Manifest"] = Field({}, description="Each part as a model of its own. Its `files` is empty.")
    files: dict[str, str] = Field(description="SHA-256 by path, for every file but this one and SHA256SUMS.")

    @property
    def networks(self) -> list["Manifest"]:
        """Its parts, or itself if it has none."""
        return list(self.parts.values()) or [self]

    @property
    def graph_files(self) -> list[str]:
        return [one.onnx.file for one in self.networks]
