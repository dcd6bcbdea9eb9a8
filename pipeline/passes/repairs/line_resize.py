"""A resize along one axis, as in audio models, becomes that of an image one row high.

MNN 3.6 gives zeros for it, and pnnx 20261020 ignores its size.
"""

import numpy as np
import onnx_ir as ir

from paritygate.pipeline.passes.base import MNN, NCNN, Example, GraphPass, floats, integers
from paritygate.pipeline.passes.graphs import Edit, attribute, constant_input, operand, rewrite


def _repair(model: ir.Model) -> bool:
    return rewrite(model, ["Resize"], _as_image)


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


PASS = GraphPass(
    fault="A resize along one axis is ignored, or gives zeros.",
    needed_by=NCNN | MNN,
    trigger=["Resize"],
    edit=_repair,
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
