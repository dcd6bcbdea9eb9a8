"""Runs onnxsim, in a child process."""

import importlib
import importlib.util
import sys
from pathlib import Path
from typing import Any

import onnx

from paritygate.pipeline.node_names import claim_name
from paritygate.pipeline.repairs import CONSTANT_OUTPUT, LATE_OPSET
from paritygate.schemas.records import Outline, Outlines


def _import_simplify() -> Any:
    """onnxsim 0.8's __init__ imports torch and some two hundred research modules; `simplify` needs none of them."""
    spec = importlib.util.find_spec("onnxsim")
    assert spec is not None
    sys.modules["onnxsim"] = importlib.util.module_from_spec(spec)
    absent: dict[str, Any] = dict.fromkeys(["torch", "sympy", "z3"])  # optional for it, and slow
    sys.modules.update(absent)
    return importlib.import_module("onnxsim.onnx_simplifier").simplify


def _keep_scopes(before: onnx.GraphProto, after: onnx.GraphProto) -> None:
    """A node that onnxsim made, such as `Gemm_5`, gets the module of the first old tensor that it leads to."""
    makers = {output: node.name for node in before.node for output in node.output}
    old_names, taken = set(makers.values()), {node.name for node in after.node}
    for node in reversed(after.node):
        if node.name not in old_names and (maker := makers.get(node.output[0], "")).startswith("/"):
            node.name = claim_name(f"{maker.rpartition('/')[0]}/{node.name or node.op_type}", taken)
            makers |= {name: maker for name in node.input if name not in makers}


def _outline(model: onnx.ModelProto) -> Outline:
    graph = model.graph
    late = model.ir_version > 10 or any(not one.domain and one.version > 19 for one in model.opset_import)
    read = {name for node in graph.node for name in node.input}
    computed = {name for node in graph.node if node.op_type != "Constant" for name in node.output}
    fixed = any(one.name not in computed for one in graph.output)
    traits = {node.op_type for node in graph.node} | ({LATE_OPSET} if late else set())
    traits |= {CONSTANT_OUTPUT} if fixed else set()
    return Outline(traits=sorted(traits), used_inputs=[one.name for one in graph.input if one.name in read])


class Worker:
    def simplify(self, source: Path, destination: Path) -> tuple[int, int, Outlines]:
        model = onnx.load(source)
        simplified, _ = _import_simplify()(model)  # its own check feeds random inputs; the gate does better
        del simplified.metadata_props[:]
        simplified.metadata_props.extend(model.metadata_props)
        _keep_scopes(model.graph, simplified.graph)
        onnx.save(simplified, destination)
        return (
            len(model.graph.node),
            len(simplified.graph.node),
            Outlines(exported=_outline(model), simplified=_outline(simplified)),
        )
