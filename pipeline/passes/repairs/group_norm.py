"""GroupNorm's exported form, an InstanceNorm along one axis, with a second axis added."""

import onnx_ir as ir

from paritygate.pipeline.passes.base import Example, node_pass, weights
from paritygate.pipeline.passes.graphs import Edit, attribute, operand


def _as_image(node: ir.Node, edit: Edit) -> ir.Value | None:
    value, epsilon = operand(node, 0), attribute(node, "epsilon", 1e-5)
    if value.shape is None or len(value.shape) != 3:
        return None
    image = edit.along("Unsqueeze", value, 2)
    return edit.along("Squeeze", edit.add("InstanceNormalization", image, *node.inputs[1:], epsilon=epsilon), 2)


PASS = node_pass(
    summary="Writes a one-dimensional InstanceNorm, which GroupNorm is exported as, as that of an image.",
    operators=["InstanceNormalization"],
    replacement=_as_image,
    examples=[
        Example("(float[1,2,6] x) => (float[1,2,6] y) { y = InstanceNormalization(x, w, w) }", {"w": weights(2)}),
    ],
)
