"""MNN 3.6 rounds a half away from zero, where PyTorch rounds it to the even number. Few samples hold a half."""

from paritygate.pipeline.passes.base import MNN, Example, GraphPass
from paritygate.pipeline.passes.lowerings.formulas import rounded_to_even
from paritygate.pipeline.passes.tensors import lower

PASS = GraphPass(
    fault="It rounds 2.5 to 3, and PyTorch to 2.",
    needed_by=MNN,
    trigger=["Round"],
    edit=lambda model: lower(model, {"Round": lambda call: rounded_to_even(call[0])}),
    examples=[Example("(float[1,8] x) => (float[1,8] y) { y = Round(x) }")],
)
