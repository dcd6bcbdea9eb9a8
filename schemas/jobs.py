"""The settings of each step, with the versions of its tools. Private. In a project a stage reruns when they change."""

from typing import Any, Literal, Self

from paritygate.schemas._base import Schema
from paritygate.schemas.limits import Limits
from paritygate.schemas.params import App, Arithmetic, Export, Input, Output, Precision, Quantize, Size, TestVectors

ALONE = ""  # the name of the one network of a model that is not in parts


class Job(Schema):
    model: str
    tools: dict[str, str]


class NetworkJob(Job):
    """Of a step that is done for each of a model's networks."""

    parts: dict[str, Self] = {}

    @property
    def networks(self) -> dict[str, Self]:
        """The job of each network: its parts', or its own."""
        return self.parts or {ALONE: self}

    def part(self, name: str) -> Self:
        return self.parts[name] if name else self


class SourceJob(Job):
    """Of a stage that reads the user's files, and may run the user's code."""

    code: list[str]
    env: dict[str, str]
    token: str = ""  # a new one makes DVC run the stage

    @property
    def functions(self) -> list[str]:
        """The user's own functions that it calls."""
        raise NotImplementedError

    @property
    def runs_code(self) -> bool:
        return bool(self.functions)

    @property
    def dependency(self) -> str | None:
        """The one source that dvc.yaml names, if it names one."""
        raise NotImplementedError


class CalibrateJob(SourceJob):
    calibration: str
    validation: str | None
    max_samples: int | None
    inputs: dict[str, Input]
    sizes: list[Size]
    fixed_sizes: list[Size] = []  # that targets are built for
    state: dict[str, str] = {}
    tokenizer: str | None = None
    columns: list[str | int] | None = None
    encoder: str | None = None  # a sentence-transformers folder, whose settings for text apply
    features: str | None = None  # a Hugging Face folder with a feature extractor for audio
    trust_remote_code: bool = False

    @property
    def functions(self) -> list[str]:
        return [one.preprocess for one in self.inputs.values() if isinstance(one.preprocess, str)]

    @property
    def dependency(self) -> str:
        return self.calibration


class ExportJob(SourceJob, NetworkJob):
    checkpoint: str
    build: str | None
    build_args: dict[str, Any]
    prepare: str | None
    weights_key: str | None
    trust_pickle: bool
    outputs: list[str]
    export: Export
    trust_remote_code: bool = False
    check_processor: bool = True
    state: dict[str, str] = {}
    noise_inputs: bool = False
    submodule: str | None = None  # for a part: which of the loaded model it is, or else
    forward: str | None = None  # the function that computes it
    join: str | None = None
    join_args: dict[str, Any] = {}
    ship: list[str] = []
    texts: list[str] = []  # the outputs of `join` that are sequences of tokens

    @property
    def functions(self) -> list[str]:
        own = [function for function in (self.build, self.prepare, self.forward, self.join) if function]
        return list(dict.fromkeys(own + [function for part in self.parts.values() for function in part.functions]))

    @property
    def runs_code(self) -> bool:
        return bool(self.functions) or self.trust_pickle or self.trust_remote_code

    @property
    def dependency(self) -> str:
        return self.checkpoint


class LabelsJob(SourceJob):
    """The outputs that have labels, names or a metric of the user's. The export's gate reads those for all gates."""

    outputs: dict[str, Output]

    @property
    def functions(self) -> list[str]:
        return [one.metric for one in self.outputs.values() if one.metric]

    @property
    def dependency(self) -> None:
        return None

    @property
    def paths(self) -> dict[str, str]:
        """The files and folders that it names, by key."""
        named = ((f"{name}.{key}", value) for name, one in self.outputs.items() for key, value in one)
        return {key: value for key, value in named if key.endswith((".labels", ".names")) and isinstance(value, str)}


class GateJob(NetworkJob):
    kinds: dict[str, Output]
    labels: LabelsJob | None = None
    limits: Limits
    stated: Limits  # those of them that the user wrote


class ConvertJob(NetworkJob):
    target: str
    backend: str
    precision: Precision
    arithmetic: Arithmetic
    emulate: Literal["never", "by default", "on request"] = "never"
    platform: str | None
    size: Size | None
    cut: list[str] = []
    route: str
    options: dict[str, Any]
    skip_repairs: list[str] = []
    quantize: Quantize
    app: dict[str, App]  # only for a backend whose outputs are recorded during the build
    kinds: dict[str, Output] = {}  # those without which another order of rows, or another CTC timing, would seem wrong
    int8_kinds: dict[str, Output] = {}  # all of them, for an int8 target: its method must keep the decisions


class TargetGateJob(GateJob):
    target: str
    has_compiler: bool = False  # so that the gate runs again once there is one for the C++
    float_limits: Limits
    arm_limits: Limits | None  # None for a target that does not compute in fp16 on a CPU
    app: dict[str, App]
    devices: list[str]
    test_vectors: TestVectors


class ReleaseJob(Job):
    settings: dict[str, Any]
    targets: dict[str, dict[str, Any]]


JOBS: dict[str, type[Job]] = {
    "calibrate": CalibrateJob,
    "export": ExportJob,
    "gate_export": GateJob,
    "simplify": Job,
    "gate_simplify": GateJob,
    "convert": ConvertJob,
    "gate_target": TargetGateJob,
    "release": ReleaseJob,
}


def source_of(job: Job) -> SourceJob | None:
    """The job, or the part of it, that reads the user's files."""
    return job if isinstance(job, SourceJob) else job.labels if isinstance(job, GateJob) else None
