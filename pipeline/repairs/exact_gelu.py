"""MNN 3.6 approximates the Gelu operator of opset 20 whatever its flags say. Written with Erf it is exact."""

import numpy as np
import onnx_ir as ir

from paritygate.pipeline.graphs import Edit, attribute, operand, rewrite


def apply(model: ir.Model) -> bool:
    return rewrite(model, ["Gelu"], _with_erf)


def _with_erf(node: ir.Node, edit: Edit) -> ir.Value | None:
    if attribute(node, "approximate", "none") != "none":
        return None
    value = operand(node, 0)
    erf = edit.add("Erf", edit.add("Div", value, np.array(2**0.5, np.float32)))
    return edit.add(
        "Mul", edit.add("Mul", value, edit.add("Add", erf, np.array(1, np.float32))), np.array(0.5, np.float32)
    )
