"""Half precision and quantisation inside TorchScript, whose calls no mode can replace."""

from typing import Any

import torch

from paritygate.pipeline._support.errors import UserError
from paritygate.pipeline.model.checkpoints.quantized import CONVERTED

_HALVES, _FLOAT = (5, 15), 6  # TorchScript's numbers for fp16 and bf16, and for float32


def widen_scripts(module: torch.nn.Module) -> bool:
    """Makes its graphs' half-precision casts and constants float32, and returns whether there were any.

    It raises UserError for a graph that is quantised.
    """
    scripts = (one._c for one in module.modules() if isinstance(one, torch.jit.ScriptModule))
    graphs = [script._get_method(name).graph for script in scripts for name in script._method_names()]
    return sum(_widen(graph, graph) for graph in graphs) > 0


def _widen(graph: Any, block: Any) -> int:
    count = 0
    for node in list(block.nodes()):
        _require_unquantized(node.kind())
        count += sum(_widen(graph, inner) for inner in node.blocks())
        if node.kind() == "prim::Constant" and node.hasAttribute("value") and node.kindOf("value") == "t":
            if node.t("value").dtype in (torch.float16, torch.bfloat16):
                node.output().inferTypeFrom(node.t_("value", node.t("value").float()).t("value"))
                count += 1
        elif node.kind().startswith("aten::") and "dtype" in (schema := node.schema()) and node.kind() != "aten::view":
            for at, argument in enumerate(torch._C.parse_schema(schema).arguments):
                if argument.name == "dtype" and node.inputsAt(at).toIValue() in _HALVES:
                    node.replaceInput(at, wide := graph.insertConstant(_FLOAT))
                    wide.node().moveBefore(node)
                    count += 1
    return count


def _require_unquantized(operator: str) -> None:
    if operator.startswith(("quantized::", "aten::quantize_per_")):
        raise UserError(f"The model calls {operator}. {CONVERTED}")
    if "fake_quant" in operator:
        raise UserError(
            f"The model is TorchScript with fake quantisation in it ({operator}), which cannot be taken out again. "
            "Give the module itself, or its state dict with a `build` that prepares it as for training."
        )
