"""The inputs and outputs of a model file, as a program must address them."""

from typing import Literal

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


class Waveform(Schema):
    """wav2vec2's input: the audio itself. Any padding is added afterwards, as zeros."""

    kind: Literal["waveform"] = "waveform"
    normalize: bool = Field(description="(audio - mean) / sqrt(variance + 1e-7), over the whole recording.")


class LogMel(Schema):
    """Whisper's input: a log-mel spectrogram, bands × frames."""

    kind: Literal["log_mel"] = "log_mel"
    bands: int
    window: int = Field(description="The audio values in a frame.")
    hop: int = Field(description="The audio values from one frame to the next.")
    length: int = Field(description="The audio is first padded with silence to so many values.")


class Port(Schema):
    name: str = Field(description="The name in params.yaml.")
    runtime_name: str = Field(description="The name in the model file.")
    shape: list[int | str]
    dtype: str
    layout: Layout | None = None
    source_layout: Layout | None = Field(None, description="The PyTorch model's layout, where `layout` differs.")
    batch_index: int | None = Field(None, description="ncnn: the axis that a Mat leaves out; 233 for none.")
    pixels: Pixels | None = None
    tokens: Literal["ids", "attention_mask", "type_ids"] | None = Field(
        None, description="What the tokenizer gives it."
    )
    prompt: str | None = Field(None, description="What is put in front of the text before it is tokenized.")
    sample_rate: int | None = Field(None, description="It takes one channel of audio, from -1 to 1, at this rate.")
    features: Waveform | LogMel | None = Field(None, description="What is made of that audio first.")
    noise: Literal["normal", "uniform"] | None = Field(None, description="It takes fresh draws: N(0, 1), or 0 to 1.")


class Step(Schema):
    """One ONNX operator, as of opset 18. An input that is left out is named ""."""

    op: str
    inputs: list[str]
    outputs: list[str]
    settings: dict[str, int | float | str | list[int]]


class Constant(Schema):
    dtype: str
    shape: list[int]
    values: list[bool | int | float | str] = Field(description='Row-major. An infinity is "inf" or "-inf".')


class Tail(Schema):
    """What the host computes from the outputs of a model file that was cut."""

    inputs: dict[str, str] = Field(description="The type that it takes each of the file's outputs as.")
    constants: dict[str, Constant]
    steps: list[Step]
    outputs: list[Port]


class Interface(Schema):
    inputs: list[Port]
    outputs: list[Port]
    tail: Tail | None = None
    runtime_options: dict[str, str | int | bool] = {}  # that these files need, over those of their arithmetic

    @property
    def results(self) -> list[Port]:
        """The whole model's outputs."""
        return self.tail.outputs if self.tail else self.outputs
