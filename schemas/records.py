"""What stages leave for later stages. Private."""

from pathlib import Path
from typing import Literal

from paritygate.schemas._base import Schema
from paritygate.schemas.cost import Cost
from paritygate.schemas.manifest import Attempt, Quantization
from paritygate.schemas.params import Output, Size
from paritygate.schemas.ports import Interface, Port, Tail
from paritygate.schemas.probes import Probed
from paritygate.schemas.verdict import Cause, Role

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


class Member(Schema):
    """One of the user's samples within a batch."""

    label: str
    photo: tuple[int, int] | None = None  # the width and height of its first image, before the resize


class SampleEntry(Schema):
    label: str
    members: list[Member] = []
    size: int  # index into SampleIndex.sizes
    gated: bool
    calibrates: bool
    files: dict[str, list[str]] = {}  # the image files behind each input
    steps: int = 0  # of a stream
    is_cut: bool = False  # its text or audio is longer than its size takes
    origin: tuple[int, int] | None = None  # of a recorded step or call: the user's sample, and its place within that


class SampleIndex(Schema):
    inputs: list[Port]
    sizes: list[Size]  # where the inputs are dynamic, an empty one stands for the samples' own lengths
    own_sizes: list[Size] = []  # the smallest and the largest of those
    without_samples: list[Size] = []  # listed sizes with too few samples for a gate, which probes check instead
    entries: list[SampleEntry]
    left_out: list[str] = []  # by `max_samples`


class LabelledBox(Schema):
    corners: tuple[float, float, float, float]  # as shares of the photo
    category: int
    crowd: bool = False


class Label(Schema):
    """One sample's truth as the user wrote it. Which fields it has depends on the kind."""

    values: list[str] = []  # classes, a text, an identity or relevances
    group: str = ""
    boxes: list[LabelledBox] = []
    mask: str = ""  # a PNG of class numbers, in base64


class Truth(Schema):
    """What the user has given for one output."""

    names: list[str] = []  # from `names`, or else from labels that state the classes' order
    found: list[str] = []  # the classes that the labels name, sorted
    categories: dict[int, str] = {}  # COCO's
    labels: dict[str, Label] = {}  # by the sample's label


class Labels(Schema):
    outputs: dict[str, Truth] = {}
    class_names: dict[str, list[str]] = {}  # by output and class number, once the reference has shown the classes
    warnings: list[str] = []


class ExportRecord(Schema):
    form: str
    exporter: str = "none"
    opset: int = 0
    interface: Interface
    torchscript_error: str | None = None
    unrepeatable: str | None  # how a second run of the reference differed
    probed: Probed = Probed()
    id_ranges: dict[str, tuple[int, int]] = {}  # by input, the least and the greatest row of its table
    random_nodes: dict[str, str] = {}  # with their operators
    picks_rows: bool = False  # it has a top-k in front of further layers
    texts: list[str] = []  # of a model in parts: the outputs that are text,
    calls: list[dict[str, int]] = []  # and how often each sample calls each part


class Recording(Schema):
    """What ran in one place. A conversion keeps some, with their outputs, so that its gate need not run them again."""

    place: str
    samples: list[int]
    ran_on: str
    options: dict[str, str | int | bool] = {}
    in_fp16: bool = False  # as a phone's CPU computes
    share: float = 1.0  # of each stream, from its beginning
    layers: int | None = None  # how many ran there, if a sample was too much work to run whole
    crash: str | None = None  # why it has no outputs
    sha256: str = ""  # of the file that holds them

    @property
    def name(self) -> str:
        """Of its run in a verdict."""
        return self.place if self.layers is None else Role.ARM_LAYERS.value


class Conversion(Schema):
    route: str
    attempts: list[Attempt]
    repairs: list[str]
    left_out: dict[str, str] = {}
    conditions: list[str] = []
    causes: list[Cause] = []  # that block it, whatever its outputs are
    right_in_float: bool = True
    warnings: list[str]
    interface: Interface
    options: dict[str, list[str]]  # what the converter found that it needs, for building the same again
    quantization: Quantization | None
    gate_samples: list[int]
    notes: list[str]
    kept_in_fp32: list[str] = []
    recordings: list[Recording] = []
    sizes: list[Size] = []  # that the converter was shown
    probed: Probed = Probed()
    cost: Cost | None = None


# Of a layer with fixed weights: a matrix product, or an ungrouped convolution that is 1 × 1, fast 3 × 3, or any other.
LayerKind = Literal["product", "pointwise", "winograd", "spatial", "other"]


class NodeCount(Schema):
    type: str
    kind: LayerKind
    multiply_adds: int
    values: int  # that it writes


class GraphCount(Schema):
    """What a graph computes in one call."""

    nodes: dict[str, NodeCount]
    peak_values: int


class SampleLoad(Schema):
    """What one sample asks of a phone."""

    loudest: float  # the largest magnitude that differs between samples, inside fast convolutions too
    quietest: float  # the smallest share that a tensor's largest magnitude has of its usual one
    work: float  # in multiply-adds, with what other operators cost an emulator counted as such
    gap: float = 1.0  # at the cut-off of any top-k inside the network, as a share of its scores' size


class Ranges(Schema):
    """What the exported graph computes on the gated samples."""

    constants: dict[str, float]  # the largest magnitude by node, where it is beyond fp16's range
    activations: dict[str, float]
    samples: dict[int, SampleLoad] = {}  # by index


class Outline(Schema):
    """What `convert` needs to know of a graph without loading it."""

    passes: list[str]  # those that may apply to it
    used_inputs: list[str]
    operators: list[str] = []


class Outlines(Schema):
    exported: Outline
    simplified: Outline


class RepairRequest(Schema):
    """Asks for `graph` as a backend needs it, at `destination`, proved on the samples `indices` of that folder."""

    graph: Path
    destination: Path
    passes: list[str]  # to apply, in this order
    lowers: bool = False  # what is fixed is folded first, as the lowerings need
    ranges_from: list[int] = []  # the samples on which to measure tensors, if they are to be fitted into fp16
    size: Size | None
    cut: list[str] = []
    cuts_decoding: bool = False  # with no `cut`: a detector's decoding, if there is one, is to be left to the host
    up_to: str | None = None  # a node, after which the graph is to end
    inputs: list[Port]
    outputs: list[Port] = []
    samples: Path
    indices: list[int]
    kinds: dict[str, Output]


class Edited(Schema):
    """The nodes that a repair has added to a graph, and those that it has removed."""

    added: list[str]
    removed: list[str]


class RepairOutcome(Schema):
    inputs: list[Port]  # without those that the graph does not read, and with the types that it now takes
    outputs: list[Port] | None = None  # of a graph that was cut, or that ends early
    tail: Tail | None = None
    why_cut: str | None = None  # what int8 would have done to the decoding that was cut off
    faster_cut: list[str] = []  # in front of a top-k that is slow in the graph, and that the host could take over
    file: Path | None = None  # None where the graph is used as it is
    applied: list[str] = []
    edited: dict[str, Edited] = {}  # by each of those
    conditions: list[str] = []  # that the applied repairs put on the data
    disproved: dict[str, str] = {}  # each repair that changed the model and was left out, with what it changed
