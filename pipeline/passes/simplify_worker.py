"""Runs onnxsim, in a child process."""

import importlib
import importlib.util
import sys
from pathlib import Path
from typing import Any

import onnx
import onnx_ir as ir

from paritygate.pipeline.passes.graphs import mark_layouts, save_graph
from paritygate.pipeline.passes.node_names import claim_name
from paritygate.pipeline.passes.registry import all_passes
from paritygate.schemas.ports import Interface
from paritygate.schemas.records import Outline, Outlines


def _import_simplify() -> Any:
    """onnxsim 0.8's __init__ imports torch and some two hundred research modules; `simplify` needs none of them."""
    spec = importlib.util.find_spec("onnxsim")
    assert spec is not None
    sys.modules["onnxsim"] = importlib.util.module_from_spec(spec)
    absent: dict[str, Any] = dict.fromkeys(["torch", "sympy", "z3"])  # optional for it, and slow
    loaded = {name: sys.modules[name] for name in absent if name in sys.modules}
    sys.modules.update(absent)
    simplify = importlib.import_module("onnxsim.onnx_simplifier").simplify
    sys.modules.update(loaded)  # onnx-ir needs its sympy
    return simplify


_simplify, _PASSES = _import_simplify(), all_passes()


def _keep_scopes(before: ir.Graph, after: ir.Graph) -> None:
    """A node that onnxsim made, such as `Gemm_5`, gets the module of the first old tensor that it leads to."""
    makers = {output.name: str(node.name) for node in before for output in node.outputs}
    old_names, taken = set(makers.values()), {str(node.name) for node in after}
    for node in reversed(after):
        if node.name not in old_names and (maker := makers.get(node.outputs[0].name, "")).startswith("/"):
            node.name = claim_name(f"{maker.rpartition('/')[0]}/{node.name or node.op_type}", taken)
            makers |= {value.name: maker for value in node.inputs if value and value.name not in makers}


def _outline(model: ir.Model, interface: Interface) -> Outline:
    mark_layouts(model, interface.inputs)
    passes = [name for name, one in _PASSES.items() if one.may_apply(model)]
    used = [str(value.name) for value in model.graph.inputs if value.uses()]
    return Outline(passes=passes, used_inputs=used, operators=sorted({node.op_type for node in model.graph}))


class Worker:
    def simplify(self, source: Path, destination: Path, interface: Interface) -> tuple[int, int, Outlines]:
        """Writes the simplified graph. Returns the number of nodes before and after, and both graphs' outlines."""
        proto = onnx.load(source)
        simplified = ir.from_proto(_simplify(proto)[0])  # its own check feeds random inputs; the gate does better
        model = ir.from_proto(proto)
        simplified.metadata_props.clear()
        simplified.metadata_props.update(model.metadata_props)
        _keep_scopes(model.graph, simplified.graph)
        save_graph(simplified, destination)
        outlines = Outlines(exported=_outline(model, interface), simplified=_outline(simplified, interface))
        return len(model.graph), len(simplified.graph), outlines
