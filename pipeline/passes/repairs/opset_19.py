"""A graph of opset 20 or later, in the operators of opset 19."""

import onnx_ir as ir

from paritygate.pipeline.passes.base import Example, GraphPass
from paritygate.pipeline.passes.graphs import attribute, nodes, rewrite
from paritygate.pipeline.passes.repairs.exact_gelu import gelu_with_erf

NEWEST_OPSET = 19
NEWEST_IR_VERSION = 10


def _is_too_new(model: ir.Model) -> bool:
    return model.opset_imports.get("", 0) > NEWEST_OPSET or model.ir_version > NEWEST_IR_VERSION


def _repair(model: ir.Model) -> bool:
    rewrite(model, ["Gelu"], gelu_with_erf)
    for node in nodes(model, "GridSample"):  # opset 20 renamed its modes
        mode = attribute(node, "mode", "linear")
        node.attributes["mode"] = ir.AttrString("mode", {"linear": "bilinear", "cubic": "bicubic"}.get(mode, mode))
    model.opset_imports[""] = min(model.opset_imports[""], NEWEST_OPSET)
    model.ir_version = min(model.ir_version, NEWEST_IR_VERSION)
    return True


PASS = GraphPass(
    summary="Writes a newer graph in opset 19.",
    trigger=_is_too_new,
    edit=_repair,
    examples=[
        Example("(float[1,8] x) => (float[1,8] y) { y = Gelu(x) }", opset=20),
        Example('(float[1,8] x) => (float[1,8] y) { y = Gelu<approximate="tanh">(x) }', opset=20),
        Example(
            """(float[1,1,3,3] x, float[1,2,2,2] at) => (float[1,1,2,2] y) {
                t = Tanh(x) grid = Tanh(at) y = GridSample(t, grid)
            }""",
            opset=20,
        ),
    ],
)
