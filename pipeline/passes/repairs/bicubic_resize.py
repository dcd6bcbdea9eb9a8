"""A bicubic resize as one matrix product for each axis."""

import numpy as np
import onnx_ir as ir

from paritygate.pipeline._support.arrays import Array
from paritygate.pipeline.passes.base import Example, assume, integers, node_pass
from paritygate.pipeline.passes.graphs import Edit, attribute, constant, operand, static_shape

FINITE = "What a bicubic resize is given is finite."
_MODES = ("half_pixel", "pytorch_half_pixel", "align_corners")


def _as_products(node: ir.Node, edit: Edit) -> ir.Value | None:
    value, mode = operand(node, 0), attribute(node, "coordinate_transformation_mode", "half_pixel")
    before, after = static_shape(value), static_shape(node.outputs[0])
    unusual = mode not in _MODES or any(attribute(node, name) for name in ("antialias", "exclude_outside", "axes"))
    unusual |= attribute(node, "keep_aspect_ratio_policy", "stretch") != "stretch" or value.dtype != ir.DataType.FLOAT
    if attribute(node, "mode") != "cubic" or unusual or not before or not after or before[:-2] != after[:-2]:
        return None
    scales, swap = constant(node.inputs[2]), [*range(len(before) - 2), len(before) - 1, len(before) - 2]
    for axis in -1, -2:
        old, new = before[axis], after[axis]
        scale = float(scales[axis]) if scales is not None and scales.size else new / old
        places = np.linspace(0, old - 1, new) if mode == "align_corners" else (np.arange(new) + 0.5) / scale - 0.5
        if new == 1 and mode == "pytorch_half_pixel":
            places = np.zeros(1)
        weights = _weights(places, old, attribute(node, "cubic_coeff_a", -0.75))
        value = edit.transposed(edit.add("MatMul", value, weights), swap)
    assume(node, FINITE)
    return value


def _weights(places: Array, length: int, sharpness: float) -> Array:
    """Old positions × new ones, by Keys' kernel. A tap beyond the border takes the border's value."""
    taps = np.floor(places).astype(int) + np.arange(-1, 3)[:, None]
    distance = np.abs(places - taps)
    near = ((sharpness + 2) * distance - sharpness - 3) * distance**2 + 1
    far = sharpness * (((distance - 5) * distance + 8) * distance - 4)
    weights = np.zeros((length, len(places)), np.float32)
    np.add.at(weights, (taps.clip(0, length - 1), np.arange(len(places))), np.where(distance <= 1, near, far))
    return weights


PASS = node_pass(
    summary="Writes a bicubic resize as matrix products. Fixed sizes only.",
    operators=["Resize"],
    replacement=_as_products,
    examples=[
        Example(
            """(float[1,2,4,5] x) => (float[1,2,7,3] y) {
                y = Resize<mode="cubic", coordinate_transformation_mode="half_pixel">(x, "", "", size)
            }""",
            {"size": integers(1, 2, 7, 3)},
            infinities=(),
        ),
        Example(
            """(float[1,2,4,5] x) => (float[1,2,1,8] y) {
                y = Resize<mode="cubic", coordinate_transformation_mode="pytorch_half_pixel">(x, "", "", size)
            }""",
            {"size": integers(1, 2, 1, 8)},
            infinities=(),
        ),
        Example(
            """(float[1,2,4,5] x) => (float[1,2,9,1] y) {
                y = Resize<mode="cubic", coordinate_transformation_mode="align_corners">(x, "", "", size)
            }""",
            {"size": integers(1, 2, 9, 1)},
            infinities=(),
        ),
    ],
    conditions=[FINITE],
)
