"""What a gate writes, format version 1. The scalar fields at the top are what `dvc metrics show` prints."""

from enum import StrEnum
from typing import Literal

from pydantic import Field

from paritygate.schemas._base import Schema
from paritygate.schemas.contract import Contract
from paritygate.schemas.cost import Cost

OWN_LENGTHS = "their own lengths"  # the `size` of samples that were not padded
ABOUT_CPP = "C++: "  # begins each note on a target's C++, which the terminal shows even if the gate has passed
NOT_TRIED = "(This was not tried.)"  # after any fix that is only a suggestion


class Role(StrEnum):
    """The names of a gate's own runs. Any other run is named after its device."""

    MODEL = "model"
    FLOAT_BUILD = "float_build"
    SCREEN = "screen"
    ARM_LAYERS = "arm64_layers"
    TEST_VECTORS = "test_vectors"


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
    forgiven: dict[str, int] = Field({}, description="By allowance, how many differences it let pass.")
    worst_samples: list[SampleFigures]
    sample_errors: list[float]


class Timeline(Schema):
    """An output's error along the streams, when the model runs on its own state."""

    output: str
    size: str | None = None
    is_state: bool = Field(description="It only feeds the next step, so no limit is held to it.")
    steps: int = Field(description="Of the longest stream.")
    errors: list[float] = Field(description="In equal stretches of those steps, over all streams.")
    limit: float


class Box(Schema):
    corners: tuple[float, float, float, float] = Field(description="Left, top, right, bottom, as shares of the input.")
    number: int = Field(description="Of its class.")
    caption: str


class Answer(Schema):
    """What one side makes of a sample, for a person to look at."""

    text: str
    boxes: list[Box] | None = None
    mask: str | None = Field(None, description="A small PNG of class numbers over the input, in base64.")


class Example(Schema):
    index: int
    row: int = Field(description="Within the sample's batch.")
    label: str
    lost: float = Field(description="How much lower the candidate scores on it than the reference.")
    truth: Answer | None
    reference: Answer
    candidate: Answer


class Score(Schema):
    name: str
    reference: float
    candidate: float


class Metric(Score):
    """An output's task metric, from 0 to 1, for both sides on the same samples."""

    output: str
    kind: str
    size: str | None = None
    against: Literal["labels", "reference", "function"] = Field(description="Where the truth comes from.")
    samples: int
    drop: float
    drop_interval: tuple[float, float] = Field(description="Paired, at 95%.")
    others: list[Score] = Field([], description="Further figures of the task, to which no limit is held.")
    checks: list[Check] = []
    examples: list[Example] = Field([], description="The worst samples. No manifest holds them.")


class Measured(Schema):
    """A real device, and the model's cost on it. It differs from run to run, so no manifest holds it."""

    cpu: str
    runtime_version: str
    median_ms: float
    p95_ms: float
    peak_memory_mb: float = Field(description="Of the whole process: run.py with Python, or predict.")
    checks: list[Check] = []


class Run(Schema):
    """One pass over the samples, judged against the reference."""

    name: str = Field(description="`model`, `float_build`, `screen`, `arm64_layers`, `test_vectors` or a device.")
    scope: Literal["samples", "streams", "whole"] = Field(
        "samples", description="What ran: single calls, streams on the model's own state, or all parts joined."
    )
    passed: bool
    ran_on: str = Field(description="A kind of device, such as cpu or arm64, or `elsewhere` for saved outputs.")
    options: dict[str, str | int | bool] = Field({}, description="The runtime's options.")
    problems: list[str] = Field([], description="Faults of structure: names, shapes, values that are not finite.")
    outputs: list[OutputFigures] = []
    metrics: list[Metric] = []
    measured: Measured | None = None
    timelines: list[Timeline] = []

    @property
    def place(self) -> str:
        """Where it ran, with the fp16 screen told apart from the CPU that it runs on."""
        return Role.SCREEN.value if self.name == Role.SCREEN else self.ran_on


class Cause(Schema):
    kind: str
    message: str
    layer: str | None = Field(None, description="The first wrong layer, as the backend names it.")
    node: str | None = Field(None, description="The same place in the ONNX graph.")
    module: str | None = Field(None, description="The same place in the PyTorch model.")
    fix: str | None = None
    tried: bool = Field(False, description="The fix was tried, and worked.")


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
    error: float | None = Field(None, description="In the place where it is largest.")
    error_on: str | None = Field(None, description="That place: `screen`, or a kind of device.")
    error_from_previous: float | None = Field(None, description="The distance to the stage before.")
    metric: float | None = Field(None, description="The task's metric, of the first output that has one.")
    reference_metric: float | None = None
    ran_on: str | None = None
    precision: str
    subject: str = Field(description="What was judged.")
    refused: str | None = Field(None, description="Why the samples cannot show a fault.")
    causes: list[Cause] = Field([], description="Likeliest first.")
    warnings: list[str] = []
    notes: list[str] = []
    probes: int = Field(0, description="How many inputs that were made from the samples it has run too.")
    accepts: Contract | None = None
    cost: Cost | None = Field(None, description="Of a target. A manifest has it beside the verdict.")
    runs: list[Run] = []
    resize_effects: list[ImageEffect] = []
    layers: list[LayerFigures] = []
    parts: dict[str, "Verdict"] = Field({}, description="Of a model in parts, each one's own. `runs` are the whole's.")

    @property
    def model_runs(self) -> list[Run]:
        """The runs of what is judged on the gated samples, so not those of the float build or the test vectors."""
        return self.runs[:1] + [run for run in self.runs[1:] if run.name not in (Role.FLOAT_BUILD, Role.TEST_VECTORS)]

    @property
    def metrics(self) -> list[Metric]:
        """Those of the place where the first of them is lowest: over whole streams, if any were scored."""
        scored = [run for run in self.model_runs if run.metrics]
        comparable = (run.metrics for run in scored if run.scope == scored[-1].scope)
        return min(comparable, key=lambda metrics: metrics[0].candidate, default=[])
