"""Padding that a converter cannot fold into the max pool after it, which would pad with minus infinity."""

from paritygate.pipeline.passes.base import Example, GraphPass, integers
from paritygate.pipeline.passes.folding import fold
from paritygate.pipeline.passes.lowerings.rearranging import padded
from paritygate.pipeline.passes.tensors import Call, Tensor, lower


def _joined(call: Call) -> Tensor | None:
    """Blocks that are joined on are no padding to the toolkit."""
    is_pooled = any(user.op_type == "MaxPool" for user in call.node.outputs[0].consumers())
    return padded(call) if is_pooled and call.setting("mode", "constant") == "constant" else None


PASS = GraphPass(
    summary="Writes the padding in front of a max pool as a concatenation.",
    trigger=lambda model: {"Pad", "MaxPool"} <= {node.op_type for node in model.graph},
    edit=lambda model: lower(fold(model), {"Pad": _joined}),
    examples=[
        Example(
            """(float[1,2,4,4] x) => (float[1,2,2,2] y) {
                t = Tanh(x) wide = Pad(t, pads) y = MaxPool<kernel_shape=[3,3], strides=[2,2]>(wide)
            }""",
            {"pads": integers(0, 0, 0, 0, 0, 0, 1, 1)},
        ),
    ],
)
