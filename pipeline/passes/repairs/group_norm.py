"""GroupNorm is exported as an InstanceNorm along one axis, which ncnn 20261020 lacks. It has one for images."""

import onnx_ir as ir

from paritygate.pipeline.passes.base import NCNN, Example, GraphPass, weights
from paritygate.pipeline.passes.graphs import Edit, attribute, operand, rewrite


def _repair(model: ir.Model) -> bool:
    return rewrite(model, ["InstanceNormalization"], _as_image)


def _as_image(node: ir.Node, edit: Edit) -> ir.Value | None:
    value, epsilon = operand(node, 0), attribute(node, "epsilon", 1e-5)
    if value.shape is None or len(value.shape) != 3:
        return None
    image = edit.along("Unsqueeze", value, 2)
    return edit.along("Squeeze", edit.add("InstanceNormalization", image, *node.inputs[1:], epsilon=epsilon), 2)


PASS = GraphPass(
    fault="It lacks the one-dimensional InstanceNorm that GroupNorm is exported as.",
    needed_by=NCNN,
    trigger=["InstanceNormalization"],
    edit=_repair,
    examples=[
        Example("(float[1,2,6] x) => (float[1,2,6] y) { y = InstanceNormalization(x, w, w) }", {"w": weights(2)}),
    ],
)
