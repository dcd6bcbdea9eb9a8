"""An NHWC input as an NCHW one with a Transpose, for a converter that takes every four-axis input for NCHW.

The device then takes a plain NHWC image.
"""

import onnx_ir as ir

from paritygate.pipeline.passes.base import Example, GraphPass
from paritygate.pipeline.passes.graphs import AXES_KEY, LAYOUT_KEY

_TO_NCHW = (0, 3, 1, 2)


def _images(model: ir.Model) -> list[ir.Value]:
    return [value for value in model.graph.inputs if value.meta.get(LAYOUT_KEY) == "nhwc"]


def _repair(model: ir.Model) -> bool:
    for value in (marked := _images(model)):
        assert value.shape is not None
        transpose = ir.node("Transpose", [None], {"perm": [0, 2, 3, 1]}, name=f"{value.name}_to_nhwc")
        inner = transpose.outputs[0]
        inner.name, inner.type, inner.shape = f"{value.name}_nhwc", value.type, value.shape
        value.replace_all_uses_with(inner)
        transpose.replace_input_with(0, value)
        value.shape = ir.Shape([value.shape[axis] for axis in _TO_NCHW])
        value.meta[AXES_KEY] = _TO_NCHW
        model.graph.insert_before(model.graph[0], transpose)
    return bool(marked)


PASS = GraphPass(
    summary="Makes an NHWC image input NCHW, with a Transpose after it.",
    trigger=lambda model: bool(_images(model)),
    edit=_repair,
    examples=[
        Example("(float[1,4,5,3] x) => (float[1,4,5,3] y) { y = Relu(x) }", channels_last=True),
    ],
)
