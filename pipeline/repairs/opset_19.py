"""rknn-toolkit2 2.5 reads opsets up to 19. The gate shows whether a newer graph survives being read as that."""

import onnx_ir as ir

from paritygate.pipeline.graphs import attribute, nodes
from paritygate.pipeline.repairs import exact_gelu

NEWEST_OPSET = 19
NEWEST_IR_VERSION = 10


def apply(model: ir.Model) -> bool:
    if model.opset_imports.get("", 0) <= NEWEST_OPSET and model.ir_version <= NEWEST_IR_VERSION:
        return False
    exact_gelu.apply(model)
    for node in nodes(model, "GridSample"):  # opset 20 renamed its modes
        mode = attribute(node, "mode", "linear")
        node.attributes["mode"] = ir.AttrString("mode", {"linear": "bilinear", "cubic": "bicubic"}.get(mode, mode))
    model.opset_imports[""] = min(model.opset_imports[""], NEWEST_OPSET)
    model.ir_version = min(model.ir_version, NEWEST_IR_VERSION)
    return True
