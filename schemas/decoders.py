"""How each output becomes an answer. A target's model.json has one of these for each output that has an answer."""

from typing import Annotated, Literal

from pydantic import Field

from paritygate.schemas._base import Schema
from paritygate.schemas.params import Color


class Scoring(Schema):
    """An output that holds a score for each class, or the classes' numbers."""

    kind: Literal["classes", "labels", "mask", "sequence"]
    axis: int = Field(description="Of the classes.")
    values: Literal["logits", "probabilities", "numbers"]
    threshold: float | None = Field(None, description="A class is on above this value. None: the best class wins.")
    many: bool = Field(False, description="A sample has many positions, such as tokens, with an answer for each.")
    blank: int | None = Field(None, description="CTC's blank.")


class Columns(Schema):
    """Some of the values in each row of one output."""

    output: str
    axis: int | None = Field(description="Of a row's values. None where a row is a single value.")
    indices: list[int]


class Detections(Schema):
    """Rows that each hold a box and its scores."""

    kind: Literal["detections"] = "detections"
    boxes: Columns
    xyxy: bool = Field(description="A box is two corners, and not a centre and a size.")
    in_shares: bool = Field(description="A box is in shares of the input, and not in pixels.")
    scores: Columns
    logits: bool = Field(description="The scores need their sigmoid, or their softmax if there is a background.")
    background: int | None = Field(description="The column of scores that stands for no object.")
    objectness: bool = Field(description="The first score is for any object, and multiplies the others.")
    numbers: Columns | None = Field(description="The class number, where a row has one score.")
    threshold: float
    overlap: float | None = Field(description="NMS drops a box above this IoU. None: the model needs no NMS.")
    most: int = Field(description="How many detections are kept.")
    keypoints: Columns | None = None
    keypoint_values: int = Field(0, description="2 for x and y, or 3 with a score.")
    coefficients: Columns | None = Field(None, description="They weigh the prototypes, which gives the row's mask.")
    prototypes: str | None = None


class Picture(Schema):
    """An output that is an image: pixel = value / norm + mean. With neither, its own range is stretched to 0-255."""

    kind: Literal["picture"] = "picture"
    channels_last: bool
    color: Color
    mean: list[float] | None
    norm: list[float] | None


Decoder = Annotated[Scoring | Detections | Picture, Field(discriminator="kind")]
