"""What a release accepts. Its run.py refuses any other input."""

from pydantic import Field

from paritygate.schemas._base import Schema
from paritygate.schemas.params import Size


class Lengths(Schema):
    """A dynamic dimension takes `n` if it is from `min` to `max`, and `n % step` is among the `remainders`."""

    min: int
    max: int | None = Field(description="None if neither the probes nor the model's code show a limit.")
    step: int = 1
    remainders: list[int] = [0]
    tried: int = Field(description="The largest that was probed.")


class Sum(Schema):
    """A dimension must be the sum of one or two others, and of `plus`."""

    of: list[str]
    plus: int


class Contract(Schema):
    dimensions: dict[str, Lengths] = {}
    sums: dict[str, Sum] = {}
    sizes: list[Size] = Field([], description="Gated sizes that are accepted too, though `dimensions` leaves them out.")
    types: dict[str, str] = Field({}, description="By input, its type in the source model.")
    values: dict[str, tuple[int, int]] = Field({}, description="By input, the least and the greatest, as of token ids.")
