"""The inputs and outputs of a model file, as a program must address them."""

from pydantic import Field

from paritygate.schemas._base import Schema
from paritygate.schemas.params import Color, Layout


class Resize(Schema):
    mode: str
    interpolation: str
    antialias: bool
    crop_fraction: float
    pad_value: int
    align: str


class Pixels(Schema):
    """How 0-255 pixels become the input: put them in `color` order, then (pixel - mean) * norm."""

    color: Color
    mean: list[float]
    norm: list[float]
    built_in: bool = Field(False, description="The model file applies mean and norm itself: feed it plain pixels.")
    resize: Resize


class Port(Schema):
    name: str = Field(description="The name in params.yaml.")
    runtime_name: str = Field(description="The name in the model file.")
    shape: list[int | str]
    dtype: str
    layout: Layout | None = None
    source_layout: Layout | None = Field(None, description="The PyTorch model's layout, where `layout` differs.")
    batch_index: int | None = Field(None, description="ncnn: the axis that a Mat leaves out; 233 for none.")
    pixels: Pixels | None = None


class Interface(Schema):
    inputs: list[Port]
    outputs: list[Port]
