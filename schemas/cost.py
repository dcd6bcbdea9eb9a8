"""What one call of a target costs. It is counted and not timed, so any computer finds the same."""

from pydantic import Field

from paritygate.schemas._base import Schema


class LayerCost(Schema):
    node: str = Field(description="Of the ONNX graph.")
    type: str
    multiply_adds: int
    int8: bool


class RepairCost(Schema):
    """What a repair has added. A negative figure is a saving."""

    name: str
    operators: int = 0
    multiply_adds: int = 0
    activation_bytes: int = Field(0, description="That its operators write.")
    weight_bytes: int = 0


class NpuCost(Schema):
    """What the vendor's compiler prints of its own build."""

    cycles: int = Field(description="Summed over the layers. It gives none for some, nor for those on the CPU.")
    memory_traffic_bytes: int
    activation_bytes: int
    cpu_operators: list[str]


class Cost(Schema):
    multiply_adds: int = Field(description="In convolutions, matrix products and recurrent layers.")
    weight_bytes: int
    peak_activation_bytes: int = Field(description="The most that its tensors take at one time.")
    size: str | None = Field(None, description="The dynamic dimensions' values in that call: the largest gated size.")
    int8_share: float = Field(0.0, description="Of the multiply-adds.")
    work_against_float: float | None = Field(
        None, description="Of a quantised target: its weighed work ÷ that in float."
    )
    costliest: list[LayerCost] = []
    repairs: list[RepairCost] = []
    npu: NpuCost | None = None
