"""What a runtime's int8 kernels can do, and what the quantiser decides for them."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:  # `plan` imports the backends, and needs no numpy
    from paritygate.pipeline._support.arrays import Array


@dataclass(frozen=True)
class Kernels:
    """Every runtime takes symmetric weights with a scale for each output channel. They differ in the rest."""

    # Which layers find a range for each row or pixel of their input as they run. The others have one from calibration.
    dynamic: Literal["none", "products", "pointwise", "all"] = "none"  # each includes those before it
    zero_points: bool = True  # without them, a layer's input is shifted where that helps
    rounds_outputs: bool = False  # a layer's output is int8 too
    scales_in_fp16: bool = False  # a range that is found as it runs is kept as 127 ÷ its end, which can overflow
    groups: bool = True  # a grouped convolution can be int8


@dataclass(frozen=True)
class Price:
    """What a layer costs in int8, with one multiply-add in float as 1."""

    multiply_add: float
    value: float  # for each of its output's: going to int8 and back


@dataclass
class Int8Layer:
    """A convolution or matrix product as `((x * gain - shift) @ (levels * steps).T) + bias + correction`."""

    node: str
    fingerprint: "Array"  # of its float weights, by which a backend finds it again after its converter's fusions
    peaks: "Array"  # of each output channel's float weights, with their signs
    levels: "Array"  # outputs × inputs, in int8
    steps: "Array"
    correction: "Array"
    gain: "Array | None"  # for each input channel
    shift: float
    input_range: tuple[float, float]  # after the gain and the shift
    is_dynamic: bool  # the runtime finds the input's range itself
    output_gain: "Array"  # where the output is rounded too: for each channel, to be undone after that
    output_range: tuple[float, float]  # with that gain
    noise: float  # the error that it is expected to add, as a share of its output's spread


@dataclass
class Decisions:
    """The layers that become int8, and the nodes that stay in float though the user did not ask for it."""

    layers: list[Int8Layer] = field(default_factory=list)
    tables: "dict[str, Array]" = field(default_factory=dict)  # embeddings by node, each with its fingerprint
    too_noisy: list[str] = field(default_factory=list)
