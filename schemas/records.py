"""What stages leave for later stages. Private."""

from paritygate.schemas._base import Schema
from paritygate.schemas.manifest import Attempt, Quantization
from paritygate.schemas.params import Size
from paritygate.schemas.ports import Interface, Port


class Receipt(Schema):
    """SHA-256 by path of what a stage read and wrote. A gate writes one, its stamp, only when it passes."""

    files: dict[str, str]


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
