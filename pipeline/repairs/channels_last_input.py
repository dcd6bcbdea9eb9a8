"""rknn-toolkit2 2.5 takes every four-axis input for NCHW, so on the device [1, H, W, 3] would become [1, W, 3, H].

With a Transpose in front the graph's input really is NCHW, and the device takes a plain NHWC image.
"""

import onnx_ir as ir

from paritygate.pipeline.graphs import LAYOUT_KEY


def apply(model: ir.Model) -> bool:
    marked = [value for value in model.graph.inputs if value.meta.get(LAYOUT_KEY) == "nhwc"]
    for value in marked:
        assert value.shape is not None
        transpose = ir.node("Transpose", [None], {"perm": [0, 2, 3, 1]}, name=f"{value.name}_to_nhwc")
        inner = transpose.outputs[0]
        inner.name, inner.type, inner.shape = f"{value.name}_nhwc", value.type, value.shape
        value.replace_all_uses_with(inner)
        transpose.replace_input_with(0, value)
        value.shape = ir.Shape([value.shape[axis] for axis in (0, 3, 1, 2)])
        model.graph.insert_before(model.graph[0], transpose)
    return bool(marked)
