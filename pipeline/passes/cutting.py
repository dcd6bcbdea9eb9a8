"""Cutting a graph into a head, which the runtime computes, and a tail, which the host computes with numpy."""

import math
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import onnx_ir as ir

from paritygate.pipeline._support.arrays import Array
from paritygate.pipeline._support.errors import ToolError, choose_from, some
from paritygate.pipeline.passes.graphs import (
    attribute,
    clean,
    computed_from_inputs,
    constant,
    constant_input,
    nodes,
    operand,
)
from paritygate.pipeline.runtime.tail import TAIL_OPERATORS
from paritygate.schemas.ports import Constant, Port, Step, Tail

MAX_STEPS, MAX_VALUES = 400, 1_000_000  # in a tail, and in its constants, which hold a detector's anchors
SLOW_TOP_K = 500_000  # values × k; its lowering makes about four times as many comparisons


def tail_after(model: ir.Model, names: Sequence[str], outputs: Sequence[Port]) -> Tail:
    """The steps that follow the tensors `names` in a folded graph. It raises ToolError if run.py cannot run them."""
    computed = {str(value.name): value for value in computed_from_inputs(model) if value.producer()}
    for name in names:
        if name not in computed:
            hint = choose_from(name, computed).partition("Choose from")[0] or "Netron shows the names."
            raise ToolError(f"cut: the graph computes no tensor `{name}`. {hint}")
    reached, steps = {computed[name] for name in names}, []
    for node in model.graph:
        if reached.intersection(node.inputs):
            reached.update(node.outputs)
            steps.append(node)
    if not steps:
        raise ToolError(f"cut: nothing follows {some(list(names))}. Name the tensors in front of the tail.")
    made = {value for node in steps for value in node.outputs}
    read = [one for one in (*(value for node in steps for value in node.inputs), *model.graph.outputs) if one]
    constants = {str(one.name): array for one in read if one not in made and (array := constant(one)) is not None}
    _require_small(steps, constants)
    given = {str(one.name): one for one in read if one not in made and one.name not in constants}
    plain = [step for node in steps for step in (_as_sum(node, constants) if node.op_type == "Conv" else [_step(node)])]
    return Tail(
        inputs={name: (value.dtype or ir.DataType.FLOAT).numpy().name for name, value in given.items()},
        constants={name: _stored(array) for name, array in constants.items()},
        steps=plain,
        outputs=list(outputs),
    )


def cut_before_slow_top_k(model: ir.Model) -> list[str]:
    """The name of the tensor to cut at, in front of a folded graph's first slow top-k. Empty if there is none."""
    for node in nodes(model, "TopK"):
        scores, wanted = node.inputs[0], constant(node.inputs[1])
        if scores and scores.shape and scores.shape.is_static() and wanted is not None:
            with suppress(ToolError):
                if math.prod(scores.shape.numpy()) * wanted.item() > SLOW_TOP_K:
                    tail_after(model, [str(scores.name)], [])
                    return [str(scores.name)]
    return []


def is_computable(node: ir.Node) -> bool:
    """Whether the numpy tail has the node's operator."""
    if node.op_type == "Conv":
        return _is_weighted_sum(node)
    is_rare = attribute(node, "reduction") == "mean" or (node.op_type == "Unique" and attribute(node, "sorted") == 0)
    return not node.domain and node.op_type in TAIL_OPERATORS and not is_rare


def _is_weighted_sum(conv: ir.Node) -> bool:
    """Whether the convolution only adds up its input's channels, each with a weight, as DFL's does."""
    weights, bias = constant_input(conv, 1), constant_input(conv, 2)
    is_plain = set(attribute(conv, "strides", [1])) == {1} and not any(attribute(conv, "pads", []))
    has_no_bias = not any(conv.inputs[2:]) or (bias is not None and not bias.any())
    return weights is not None and weights.size == weights.shape[1] and is_plain and has_no_bias


def _as_sum(conv: ir.Node, constants: dict[str, Array]) -> list[Step]:
    """Such a convolution in plainer operators. The axis that they need is added to `constants`."""
    result = str(conv.outputs[0].name)
    terms, axis = f"{result}_terms", f"{result}_axis"
    constants[axis] = np.array([1], np.int64)
    return [
        Step(op="Mul", inputs=[str(operand(conv, at).name) for at in (0, 1)], outputs=[terms], settings={}),
        Step(op="ReduceSum", inputs=[terms, axis], outputs=[result], settings={"keepdims": 1}),
    ]


def _require_small(steps: list[ir.Node], constants: dict[str, Array]) -> None:
    if unknown := {node.op_type: node for node in reversed(steps) if not is_computable(node)}:
        named = some([f"{kind} (node {node.name})" for kind, node in unknown.items()], 3)
        raise ToolError(f"cut: the tail would hold {named}, which run.py cannot compute. Cut after that.")
    if len(steps) > MAX_STEPS or sum(array.size for array in constants.values()) > MAX_VALUES:
        raise ToolError(
            f"cut: the tail is past the limit of {MAX_STEPS} nodes and {MAX_VALUES:,} constants. Cut later."
        )


def _stored(array: Array) -> Constant:
    return Constant(dtype=array.dtype.name, shape=list(array.shape), values=list(map(_number, array.ravel().tolist())))


def _number(value: Any) -> Any:
    return value if np.isfinite(value) else str(value)


def _step(node: ir.Node) -> Step:
    settings: dict[str, Any] = {name: one.value for name, one in node.attributes.items()}
    if node.op_type == "Cast":
        settings["to"] = ir.DataType(settings["to"]).numpy().name
    elif node.op_type == "ConstantOfShape" and settings:
        filling = settings["value"].numpy()
        settings = {"value": _number(filling.item() * 1), "to": filling.dtype.name}
    elif node.op_type == "Split":
        settings["num_outputs"] = len(node.outputs)
    inputs, outputs = ([str(value.name) if value else "" for value in side] for side in (node.inputs, node.outputs))
    return Step(op=node.op_type, inputs=inputs, outputs=outputs, settings=settings)


def live_tensors_after(model: ir.Model, last: str) -> list[str]:
    """The names of the tensors that would be outputs if the graph ended with the node `last`."""
    ordered, computed = list(model.graph), computed_from_inputs(model)
    early = ordered[: [node.name for node in ordered].index(last) + 1]
    within = set(early)
    return [
        str(value.name)
        for node in early
        for value in node.outputs
        if value in computed and (value.is_graph_output() or not within.issuperset(value.consumers()))
    ]


def end_at(model: ir.Model, names: Collection[str]) -> list[Port]:
    """Makes those tensors the graph's outputs, and drops what they do not need. It returns their ports."""
    graph = model.graph
    values = {value.name: value for node in graph for value in node.outputs}
    if missing := [name for name in names if name not in values]:
        raise ToolError(f"cut: the tail would need {some(missing)}, which the runtime does not compute. Cut later.")
    graph.outputs.clear()
    graph.outputs.extend(values[name] for name in names)
    clean(model)
    return [_port(value) for value in graph.outputs]


def _port(value: ir.Value) -> Port:
    name, dtype = str(value.name), (value.dtype or ir.DataType.FLOAT).numpy().name
    shape = [one if isinstance(one, int) else f"length_{axis}" for axis, one in enumerate(value.shape or ())]
    return Port(name=name, runtime_name=name, shape=shape, dtype=dtype)
