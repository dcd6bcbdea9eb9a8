"""What a gate writes, format version 1. The scalar fields at the top are what `dvc metrics show` prints."""

from typing import Literal

from pydantic import Field

from paritygate.schemas._base import Schema


class Check(Schema):
    name: str = Field(description="The limit's key in params.yaml.")
    value: float
    limit: float
    passed: bool
    where: str | None = Field(None, description="The sample or slice that gave the value.")


class SampleFigures(Schema):
    index: int
    label: str
    cosine: float
    error: float
    reference_answer: str
    candidate_answer: str


class OutputFigures(Schema):
    name: str
    size: str | None = Field(None, description="The dynamic dimensions' values.")
    kind: str
    samples: int
    failed_samples: int
    worst_cosine: float
    error: float = Field(description="RMS error ÷ the spread. For class numbers, the share that changed.")
    exact_agreement: float | None = Field(None, description="Decisions that survive, with no allowance for ties.")
    checks: list[Check]
    unchecked: list[str] = Field([], description="Why a check had nothing to check.")
    worst_samples: list[SampleFigures]
    sample_errors: list[float]


class Measured(Schema):
    """A real device, and the model's cost on it. It differs from run to run, so no manifest holds it."""

    cpu: str
    runtime_version: str
    median_ms: float
    p95_ms: float
    peak_memory_mb: float = Field(description="Of run.py's whole process, with Python and the runtime.")
    checks: list[Check] = []


class Run(Schema):
    """One pass over the samples, judged against the reference."""

    name: str = Field(description="`model`, `float_build`, `screen`, `test_vectors` or a device.")
    passed: bool
    ran_on: str = Field(description="A kind of device, such as cpu or arm64, or `elsewhere` for saved outputs.")
    options: dict[str, str | int | bool] = Field({}, description="The runtime's options.")
    problems: list[str] = Field([], description="Faults of structure: names, shapes, values that are not finite.")
    outputs: list[OutputFigures] = []
    measured: Measured | None = None


class Cause(Schema):
    kind: str
    message: str
    layer: str | None = Field(None, description="The first wrong layer, as the backend names it.")
    node: str | None = Field(None, description="The same place in the ONNX graph.")
    module: str | None = Field(None, description="The same place in the PyTorch model.")
    fix: str | None = None


class LayerFigures(Schema):
    layer: str
    type: str
    node: str | None = None
    module: str | None = None
    error: float = Field(description="Relative error of the layer's output, inherited error included.")
    own_error: float = Field(description="The part that the layer adds itself.")
    first_wrong: bool = False


class ImageEffect(Schema):
    """What the runtime's own decoder and resize would change, measured apart from the conversion."""

    step: str
    samples: int
    pixel_difference: float = Field(description="Mean absolute difference, in levels of 255.")
    error: float
    agreement: float | None = None
    limit: float | None = None


class Verdict(Schema):
    version: Literal[1] = 1
    passed: bool
    worst_cosine: float | None = None
    error: float | None = None
    error_from_previous: float | None = Field(None, description="The distance to the stage before.")
    ran_on: str | None = None
    precision: str
    subject: str = Field(description="What was judged.")
    refused: str | None = Field(None, description="Why the samples cannot show a fault.")
    causes: list[Cause] = Field([], description="Likeliest first.")
    warnings: list[str] = []
    notes: list[str] = []
    runs: list[Run] = []
    resize_effects: list[ImageEffect] = []
    layers: list[LayerFigures] = []
