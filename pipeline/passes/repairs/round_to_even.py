"""Rounding as PyTorch does it. Few samples hold a half, so a gate may not see the difference."""

from paritygate.pipeline.passes.base import Example, GraphPass
from paritygate.pipeline.passes.lowerings.formulas import rounded_to_even
from paritygate.pipeline.passes.tensors import lower

PASS = GraphPass(
    summary="Writes `Round` so that a half goes to the even number.",
    trigger=["Round"],
    edit=lambda model: lower(model, {"Round": lambda call: rounded_to_even(call[0])}),
    examples=[Example("(float[1,8] x) => (float[1,8] y) { y = Round(x) }")],
)
