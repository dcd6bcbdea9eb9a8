"""A bicubic resize as one matrix product for each axis, or at dynamic sizes as four weighted look-ups."""

from fractions import Fraction
from functools import reduce
from typing import Any

import numpy as np
import onnx_ir as ir

from paritygate.pipeline._support.arrays import Array
from paritygate.pipeline.passes.base import Example, assume, floats, integers, node_pass, weights
from paritygate.pipeline.passes.graphs import Edit, attribute, constant, constant_input, operand, static_shape
from paritygate.pipeline.passes.tensors import FLOAT, Call, Tensor

FINITE = "What a bicubic resize is given is finite."
_MODES = ("half_pixel", "pytorch_half_pixel", "align_corners")


_LONGEST = 8192  # side of an image for which a scale is checked


def _resized(node: ir.Node, edit: Edit) -> ir.Value | None:
    value, mode = operand(node, 0), attribute(node, "coordinate_transformation_mode", "half_pixel")
    before, after = static_shape(value), static_shape(node.outputs[0])
    unusual = mode not in _MODES or any(attribute(node, name) for name in ("antialias", "exclude_outside", "axes"))
    unusual |= attribute(node, "keep_aspect_ratio_policy", "stretch") != "stretch" or value.dtype != ir.DataType.FLOAT
    if attribute(node, "mode") != "cubic" or unusual:
        return None
    if not before or not after:
        return _at_any_size(Call(node, edit), mode)
    if before[:-2] != after[:-2]:
        return None
    scales, swap = constant(node.inputs[2]), [*range(len(before) - 2), len(before) - 1, len(before) - 2]
    for axis in -1, -2:
        old, new = before[axis], after[axis]
        scale = float(scales[axis]) if scales is not None and scales.size else new / old
        places = np.linspace(0, old - 1, new) if mode == "align_corners" else (np.arange(new) + 0.5) / scale - 0.5
        if new == 1 and mode == "pytorch_half_pixel":
            places = np.zeros(1)
        matrix = _weights(places, old, attribute(node, "cubic_coeff_a", -0.75))
        value = edit.transposed(edit.add("MatMul", value, matrix), swap)
    assume(node, FINITE)
    return value


def _weights(places: Array, length: int, sharpness: float) -> Array:
    """Old positions × new ones, by Keys' kernel. A tap beyond the border takes the border's value."""
    taps = np.floor(places).astype(int) + np.arange(-1, 3)[:, None]
    distance = np.abs(places - taps)
    shares = np.where(distance <= 1, _near(distance, sharpness), _far(distance, sharpness))
    matrix = np.zeros((length, len(places)), np.float32)
    np.add.at(matrix, (taps.clip(0, length - 1), np.arange(len(places))), shares)
    return matrix


def _near(distance: Any, sharpness: float) -> Any:
    return ((sharpness + 2) * distance - (sharpness + 3)) * (distance * distance) + 1


def _far(distance: Any, sharpness: float) -> Any:
    return sharpness * (((distance - 5) * distance + 8) * distance - 4)


def _ratio(scale: np.float32) -> tuple[int, int]:
    """The scale as a fraction that gives the same lengths as ONNX Runtime and PyTorch do, or else zeros."""
    up, down = Fraction(float(scale)).limit_denominator(_LONGEST).as_integer_ratio()
    lengths = np.arange(_LONGEST)
    rounded = np.floor([lengths.astype(np.float32) * scale, lengths * (up / down)])
    return (up, down) if (rounded == lengths * up // down).all() else (0, 0)


def _at_any_size(call: Call, mode: str) -> ir.Value | None:
    """For images. Positions are fractions of whole numbers, since fp16 could not hold them."""
    values, sizes, scales = call[0], call.optional(3), constant_input(call.node, 2)
    ratios = [] if sizes or scales is None else [_ratio(one) for one in scales]
    if not sizes and (ratios[:-2] != [(1, 1)] * 2 or (0, 0) in ratios):
        return None
    if sizes and 4 not in (len(values.value.shape or ()), *(static_shape(sizes.value) or ())):
        return None
    lengths, sharpness = values.apply("Shape"), call.setting("cubic_coeff_a", -0.75)
    for axis in 2, 3:
        old = lengths.apply("Gather", np.array(axis, np.int64))
        up, down = (sizes.apply("Gather", np.array(axis, np.int64)), old) if sizes else ratios[axis]
        new = up if isinstance(up, Tensor) else old * up / down
        steps, one = call.op("Range", 0, new, 1), call.constant(np.array(1, np.int64))
        if mode == "align_corners":
            above, below = steps * (old - 1), (new - 1).apply("Max", 1)
        else:
            above, below = (steps * 2 + 1) * down - up, one * up * 2
            above = above * (new - 1).apply("Min", 1) if mode == "pytorch_half_pixel" else above
        first = (above + below) / below - 1  # division rounds towards zero, and the first position may be negative
        past = (above - first * below).cast(FLOAT) / below.cast(FLOAT)
        past = past.apply("Reshape", integers(-1, 1)) if axis == 2 else past
        shares = (
            _far(past + 1, sharpness),
            _near(past, sharpness),
            _near(1 - past, sharpness),
            _far(2 - past, sharpness),
        )
        taps = ((first + offset).apply("Max", 0).apply("Min", old - 1) for offset in range(-1, 3))
        terms = [values.apply("Gather", tap, axis=axis) * share for tap, share in zip(taps, shares, strict=True)]
        values = reduce(Tensor.__add__, terms)
    assume(call.node, FINITE)
    return values.value


PASS = node_pass(
    summary="Writes a bicubic resize as matrix products, or at dynamic sizes as weighted look-ups.",
    operators=["Resize"],
    replacement=_resized,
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
        *(
            Example(
                f"""(float[1,2,h,w] x) => (float[1,2,a,b] y) {{
                    size = Shape(x) y = Resize<mode="cubic", coordinate_transformation_mode="{mode}">({operands})
                }}""",
                {"table": weights(1, 2, 4, 5), "scales": floats(1, 1, 2, 1.5)},
                infinities=(),
            )
            for mode, operands in [*((mode, 'table, "", "", size') for mode in _MODES), ("half_pixel", 'x, "", scales')]
        ),
    ],
    conditions=[FINITE],
)
