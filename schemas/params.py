"""params.yaml, format version 1."""

import os
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, JsonValue, StringConstraints, WithJsonSchema

from paritygate.schemas._base import Schema
from paritygate.schemas.limits import Gates, Limits

NAME_PATTERN = r"^[A-Za-z][A-Za-z0-9_.-]*$"
CALLABLE_PATTERN = r"^.+:[A-Za-z_][\w.]*$"

Name = Annotated[str, StringConstraints(pattern=NAME_PATTERN, max_length=100)]
Text = Annotated[str, StringConstraints(min_length=1)]
_AT_HOME = AfterValidator(lambda path: os.path.expanduser(path))
PathText = Annotated[Text, _AT_HOME]
Function = Annotated[str, StringConstraints(pattern=CALLABLE_PATTERN), _AT_HOME]
Count = Annotated[int, Field(gt=0, strict=True)]
Positive = Annotated[float, Field(gt=0)]
Identifier = Annotated[str, StringConstraints(pattern=r"^[A-Za-z_]\w*$")]
Plain = Annotated[JsonValue, WithJsonSchema({})]  # what model.json can hold
Dimension = Count | Identifier
Size = dict[str, Count]
Color = Literal["rgb", "bgr", "gray"]
Layout = Literal["nchw", "nhwc"]
DType = Literal["float32", "int64", "int32", "uint8", "bool"]
Precision = Literal["fp32", "fp16", "int8", "int8-weights", "int4-weights"]
Arithmetic = Literal["fp16", "fp32"]
TestVectors = Literal["made_up"] | bool
Route = Literal["simplified", "onnx", "torchscript", "lowered"]
OutputKind = Literal["tensor", "classes", "labels", "embedding", "mask", "sequence", "detections", "ranking"]


class Preprocess(Schema):
    """How an image file becomes an input: resize, then (pixel / divide - mean) / std."""

    color: Color = Field("rgb", description="The channel order that the model takes; mean and std follow it.")
    resize: Literal["stretch", "center_crop", "stretch_crop", "letterbox"] = "stretch"
    interpolation: Literal["nearest", "bilinear", "bicubic", "lanczos"] = "bilinear"
    antialias: bool = Field(True, description="true resizes with Pillow, false with OpenCV.")
    crop_fraction: Annotated[float, Field(gt=0, le=1)] = Field(1.0, description="For a crop: the share that is kept.")
    pad_value: Annotated[int, Field(ge=0, le=255)] = Field(114, description="letterbox: the padding's grey level.")
    align: Literal["center", "center_floor", "top_left"] = Field(
        "center", description="letterbox: where the image goes. A crop: center_floor rounds its offset down."
    )
    divide: Positive = 255.0
    mean: list[float] | float = 0.0
    std: list[Positive] | Positive = 1.0


class Input(Schema):
    shape: list[Dimension] = Field(min_length=1, description="With the batch axis. A name is a dynamic dimension.")
    dtype: DType = "float32"
    layout: Layout | None = Field(None, description="For images. Unset: nhwc if only the last axis fits channels.")
    preprocess: Preprocess | Function | None = Field(None, description="A recipe, or path.py:function of your own.")
    sample_rate: Annotated[int, Field(gt=0, le=768_000)] | None = Field(
        None, description="For audio files: they are mixed to one channel, and resampled to this rate."
    )


class Output(Schema):
    kind: OutputKind = Field("tensor", description="Which decisions the gate compares.")
    axis: int | None = Field(None, description="The axis of the classes, or of a detection's values.")
    threshold: float | None = Field(None, description="labels, mask, detections: the score that counts as a yes.")
    boxes: tuple[int, int] | None = Field(None, description="detections: [first, past last] of the box values.")
    scores: tuple[int, int] | None = Field(None, description="detections: [first, past last] of the scores.")
    box_format: Literal["cxcywh", "xyxy"] = "cxcywh"
    keypoints: tuple[Count, Count] | None = Field(
        None, description="detections: how many keypoints end each row, and the values of each (2 or 3)."
    )
    masks: Text | None = Field(
        None, description="detections: the output that holds the prototypes; each row ends with their coefficients."
    )
    blank: Annotated[int, Field(ge=0)] | None = Field(None, description="sequence: CTC's blank class, to decode with.")
    labels: PathText | None = Field(None, description="The truth for the gated samples: a CSV, a folder or COCO JSON.")
    columns: Annotated[list[Text | Count], Field(min_length=2)] | None = Field(
        None, description="Of a table of labels: the sample's column, then the truth's, by title or by number from 1."
    )
    reduce_labels: bool | None = Field(None, description="mask: 0 in the labels is ignored, and 1 is the first class.")
    names: PathText | list[str] | None = Field(None, description="Class names or the alphabet: a file, or a list.")
    metric: Function | None = Field(None, description="path.py:function of your own, in place of the kind's metric.")


class Export(Schema):
    exporter: Literal["auto", "torchscript", "dynamo"] = "auto"
    opset: Annotated[int, Field(ge=7, le=30)] | Literal["auto"] = "auto"


class Part(Schema):
    """One network of a model in parts. With no key, it is the model's submodule of that name."""

    checkpoint: PathText | None = Field(None, description="A file of its own. Unset: it is taken from the model.")
    build: Function | None = Field(None, description="With `checkpoint`: as for a model.")
    build_args: dict[str, Any] = {}
    weights_key: Text | None = None
    forward: Function | None = Field(None, description="A function of the loaded model and the inputs, or a class.")
    outputs: dict[Text, Output | None] = Field({}, description="In the order returned. A kind marks a decision.")
    export: Export | None = None
    gates: Gates | None = None


class Model(Schema):
    checkpoint: PathText = Field(description="A PyTorch, safetensors or ONNX file, or a Hugging Face folder.")
    build: Function | None = Field(None, description="module:callable or path.py:callable that makes the network.")
    build_args: dict[str, Any] = {}
    prepare: Function | None = Field(None, description="Takes the loaded module and returns the one to export.")
    code: list[PathText] = Field([], description="Import roots of your code. Changes in them rerun the export.")
    env: dict[str, str | int | float] = Field({}, description="Variables for the process that loads the model.")
    weights_key: Text | None = Field(None, description="Which entry, where the file holds several sets of weights.")
    trust_pickle: bool = Field(False, description="Allow the checkpoint to run pickled code.")
    trust_remote_code: bool = Field(False, description="Allow a Hugging Face folder to run its own code.")
    check_processor: bool = Field(True, description="Require a recipe to agree with a Hugging Face folder's processor.")
    tokenizer: PathText | None = Field(None, description="A tokenizer.json or a folder. Unset: the checkpoint's.")
    calibration: PathText = Field(description="A folder of images, audio or arrays, a stacked array, a list, or text.")
    validation: PathText | None = Field(None, description="A separate set for the gates, in the same forms.")
    columns: Annotated[list[Text | Count], Field(min_length=1, max_length=2)] | None = Field(
        None, description="Of a table of text: the text's column, or a pair's two, by title or by number from 1."
    )
    max_samples: Annotated[int, Field(ge=2)] | None = Field(None, description="A seeded cap on each set.")
    inputs: dict[Text, Input] = Field(min_length=1, description="In the order of forward()'s arguments.")
    outputs: dict[Text, Output | None] = Field({}, description="In the order returned.")
    sizes: list[Size] = Field([], description="Values of the dynamic dimensions. Unset: the samples' own.")
    state: dict[Text, Text] = Field({}, description="By input, the output that is fed to it at the next step.")
    parts: dict[Identifier, Part | None] = Field({}, description="The networks that `join` calls, by name.")
    join: Function | None = Field(None, description="Takes the inputs and the parts by name, and returns the answer.")
    join_args: dict[Identifier, Plain] = Field({}, description="Keyword arguments for `join`. They ship with it.")
    ship: list[PathText] = Field([], description="The data files that `join` reads. They go into the release.")
    noise_inputs: bool = Field(False, description="Make each random draw an input, so that both sides get the same.")
    export: Export = Field(default_factory=Export)
    gates: Gates | None = None
    test_vectors: TestVectors = Field(
        "made_up", description="The inputs that ship for `verify`. true: a few of your samples. false: none."
    )


class Quantize(Schema):
    method: Text | None = Field(None, description="The backend's calibration method.")
    keep_float: list[Text] = Field([], description="ONNX nodes that stay in float. `paritygate tune` writes it.")


class App(Schema):
    """What the application does to 0-255 pixels: (pixel - mean) * norm."""

    color: Color = "rgb"
    mean: list[float] | float = 0.0
    norm: list[Positive] | Positive = 1.0


class PartTarget(Schema):
    """What one part has in place of its target's setting."""

    precision: Precision | None = None
    arithmetic: Arithmetic | None = None
    cut: list[Text] | None = None
    route: Literal["auto"] | Route | None = None
    options: dict[str, Any] | None = None
    skip_repairs: list[Text] | None = None
    quantize: Quantize | None = None
    gate: Limits | None = None


class Target(Schema):
    model: Name
    backend: Text = Field(description="ncnn, mnn or rknn.")
    precision: Precision
    arithmetic: Arithmetic | None = Field(None, description="What a phone computes in. Unset: fp16, unless in fp32.")
    platform: Text | None = Field(None, description="rknn: the chip, such as rk3588.")
    size: Size | None = Field(None, description="Fixes the model's dynamic dimensions for this target.")
    cut: list[Text] = Field([], description="ONNX tensors after which the host takes over, as for NMS.")
    route: Literal["auto"] | Route = "auto"
    options: dict[str, Any] = Field({}, description="The converter's own options.")
    skip_repairs: list[Text] = Field([], description="Repairs that are never applied to this target, by name.")
    quantize: Quantize | None = None
    app: dict[str, App] = Field({}, description="Your application's constants, gated in place of the derived ones.")
    devices: list[Text] = Field([], description="Further devices to gate on, such as arm64, vulkan or ssh:HOST.")
    gate: Limits | None = None
    parts: dict[str, PartTarget] = Field({}, description="For a model in parts: settings of single parts.")


class Tools(Schema):
    timeout: Positive = Field(1800.0, description="Seconds that one call into a converter or runtime may take.")
    rknn_python: PathText | None = Field(None, description="The Python of an existing rknn-toolkit2 environment.")
    emulate: bool = Field(True, description="Run targets that compute in fp16 on an emulated Arm CPU.")
    sdks: dict[Text, PathText] = Field({}, description="By backend, the folder of its C++ library.")
    toolchain: PathText | None = Field(None, description="For adb: an NDK, a cross compiler or a CMake toolchain file.")
    ssh_python: Text | None = Field(None, description="The Python to run on ssh devices. Unset: python3.")


class Params(Schema):
    version: Literal[1] = 1
    models: dict[Name, Model] = Field(min_length=1)
    targets: dict[Name, Target]
    gates: Gates | None = None
    tools: Tools = Field(default_factory=Tools)
