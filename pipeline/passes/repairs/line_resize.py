"""A one-dimensional resize, as in audio models, as a two-dimensional one."""

import numpy as np
import onnx_ir as ir

from paritygate.pipeline.passes.base import Example, floats, integers, node_pass
from paritygate.pipeline.passes.graphs import Edit, attribute, constant_input, operand


def _as_image(node: ir.Node, edit: Edit) -> ir.Value | None:
    value, scales, sizes = operand(node, 0), constant_input(node, 2), constant_input(node, 3)
    given = sizes if sizes is not None else scales
    if (
        given is None
        or given.size != 3
        or attribute(node, "axes")
        or attribute(node, "coordinate_transformation_mode") == "tf_crop_and_resize"
    ):
        return None
    widened = np.insert(given, 2, 1)
    extent = [node.inputs[1], widened] if sizes is None else [*node.inputs[1:3], widened]
    settings = {name: one.value for name, one in node.attributes.items()}
    return edit.along("Squeeze", edit.add("Resize", edit.along("Unsqueeze", value, 2), *extent, **settings), 2)


PASS = node_pass(
    summary="Writes a resize along one axis as that of an image one row high.",
    operators=["Resize"],
    replacement=_as_image,
    examples=[
        Example(
            '(float[1,2,4] x) => (float[1,2,7] y) { t = Tanh(x) y = Resize<mode="linear">(t, "", "", size) }',
            {"size": integers(1, 2, 7)},
        ),
        Example(
            """(float[1,2,4] x) => (float[1,2,8] y) {
                y = Resize<coordinate_transformation_mode="asymmetric", nearest_mode="floor">(x, "", scales)
            }""",
            {"scales": floats(1, 1, 2)},
        ),
    ],
)
