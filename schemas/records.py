"""What stages leave for later stages. Private."""

from pathlib import Path

from paritygate.schemas._base import Schema
from paritygate.schemas.manifest import Attempt, Quantization
from paritygate.schemas.params import Size
from paritygate.schemas.ports import Interface, Port

ABSENT = "absent"


class Sources(Schema):
    """What a stage read from outside artifacts/. Files are SHA-256 by path."""

    job: str = ""  # a hash of the job without its token
    token: str = ""
    data: dict[str, str] = {}  # the samples, or the checkpoint and its external data
    code: dict[str, str] = {}  # what lies under `code`
    read: dict[str, str] = {}  # what the user's code imported, opened, listed or looked for in vain
    packages: dict[str, str] = {}
    modules: dict[str, str | None] = {}  # where the import roots have each top-level module, if they do
    home: str | None = None  # the project's folder, where something outside it was read

    def paths(self) -> list[Path]:
        return list(map(Path, self.data | self.code | self.read))


class Receipt(Schema):
    """SHA-256 by path of what a stage read and wrote. A gate writes one, its stamp, only when it passes."""

    files: dict[str, str]
    sources: Sources | None = None


class SampleEntry(Schema):
    label: str
    size: int  # index into SampleIndex.sizes
    gated: bool
    calibrates: bool
    files: dict[str, list[str]] = {}  # the image files behind each input


class SampleIndex(Schema):
    inputs: list[Port]
    sizes: list[Size]
    entries: list[SampleEntry]


class ExportRecord(Schema):
    form: str
    exporter: str
    opset: int
    interface: Interface
    torchscript_error: str | None
    unrepeatable: str | None  # how a second run of the reference differed


class Recording(Schema):
    """Outputs saved during a conversion, for the gate to judge."""

    samples: list[int]
    ran_on: str
    options: dict[str, str | int | bool]


class Conversion(Schema):
    route: str
    attempts: list[Attempt]
    repairs: list[str]
    warnings: list[str]
    interface: Interface
    options: dict[str, list[str]]  # what the converter found that it needs, for building the same again
    quantization: Quantization | None
    gate_samples: list[int]
    notes: list[str]
    float_build: Recording | None
    simulation: Recording | None


class Ranges(Schema):
    """The largest magnitude by ONNX node, where it is beyond fp16's range."""

    constants: dict[str, float]
    activations: dict[str, float]


class Outline(Schema):
    """What `convert` needs to know of a graph without loading it."""

    traits: list[str]  # its operators, and whatever else a repair looks for
    used_inputs: list[str]


class Outlines(Schema):
    exported: Outline
    simplified: Outline
