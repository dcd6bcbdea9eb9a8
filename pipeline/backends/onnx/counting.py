"""Counting what one call of a graph computes, from its tensors' shapes."""

import math
from collections.abc import Mapping

import onnx_ir as ir

from paritygate.pipeline.passes.graphs import attribute, computed_from_inputs, constant_input, may_use_winograd, operand
from paritygate.pipeline.passes.node_names import ACTIVATIONS
from paritygate.schemas.records import GraphCount, LayerKind, NodeCount

Shapes = Mapping[ir.Value, list[int]]
_PRODUCTS = {"Conv", "DeformConv", "ConvTranspose", "Gemm", "MatMul", "Einsum", "Attention", "LSTM", "GRU", "RNN"}
_VIEWS = {"Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze"}


def counted_values(model: ir.Model) -> list[ir.Value]:
    """The values whose shapes `count` needs: the tensors that depend on the inputs, and the operands of products."""
    varying = [value for value in computed_from_inputs(model) if not _is_sequence(value)]
    products = (node for value in varying if (node := value.producer()) and node.op_type in _PRODUCTS)
    return list(dict.fromkeys([*varying, *(one for node in products for one in node.inputs if one is not None)]))


def _is_sequence(value: ir.Value) -> bool:
    if value.type is not None:
        return not isinstance(value.type, ir.TensorType)
    node = value.producer()
    return node is not None and (node.op_type in ("If", "Loop") or "Sequence" in node.op_type)


def count(model: ir.Model, shapes: Shapes) -> GraphCount:
    """What is computed from constants alone is left out, since a converter folds it."""
    sizes = {value: math.prod(shapes[value]) for value in computed_from_inputs(model) if value in shapes}
    nodes = [node for node in model.graph if any(value in sizes for value in node.outputs)]
    counts = {
        str(node.name): NodeCount(
            type=node.op_type,
            kind=_kind(node),
            multiply_adds=_multiply_adds(node, shapes) if node.op_type in _PRODUCTS else 0,
            values=0 if node.op_type in _VIEWS else sum(sizes.get(value, 0) for value in node.outputs),
        )
        for node in nodes
    }
    return GraphCount(nodes=counts, peak_values=_peak(nodes, sizes))


def _kind(node: ir.Node) -> LayerKind:
    weights = constant_input(node, 1) if node.op_type in ("Conv", "Gemm", "MatMul") else None
    if weights is None or attribute(node, "group", 1) > 1:
        return "other"
    if node.op_type != "Conv":
        return "product"
    return "winograd" if may_use_winograd(node) else "pointwise" if math.prod(weights.shape[2:]) == 1 else "spatial"


def _multiply_adds(node: ir.Node, shapes: Shapes) -> int:
    if node.op_type == "Einsum":
        return _of_einsum(attribute(node, "equation"), [shapes[one] for one in node.inputs if one is not None])
    first, second = (shapes[operand(node, position)] for position in (0, 1))
    if node.op_type in ("LSTM", "GRU", "RNN"):  # each step of each sequence meets every weight once
        return math.prod(first[:2]) * (math.prod(second) + math.prod(shapes[operand(node, 2)]))
    results = math.prod(shapes[node.outputs[0]])
    if node.op_type == "Attention":  # each key meets the queries, and each value the scores
        return (math.prod(first) + results) * second[-2]
    if node.op_type in ("Gemm", "MatMul"):
        return results * first[0 if attribute(node, "transA", 0) else -1]
    return (math.prod(first) if node.op_type == "ConvTranspose" else results) * math.prod(second[1:])


def _of_einsum(equation: str, operands: list[list[int]]) -> int:
    """One for each combination of the indices. With a single operand, nothing is multiplied."""
    lengths, batch = dict[str, int](), 1
    for term, shape in zip(equation.replace(" ", "").partition("->")[0].split(","), operands, strict=True):
        before, _, after = term.partition("...")
        end = len(shape) - len(after)
        batch = max(batch, math.prod(shape[len(before) : end]))
        for letter, length in zip(before + after, shape[: len(before)] + shape[end:], strict=True):
            lengths[letter] = max(lengths.get(letter, 1), length)
    return batch * math.prod(lengths.values()) if len(operands) > 1 else 0


def _peak(nodes: list[ir.Node], sizes: Mapping[ir.Value, int]) -> int:
    """The most values that are held at once, if the nodes run in order and each tensor is freed after its last use.

    A view or an activation takes the place of an input that nothing else needs, as it does in the runtimes.
    """
    last_user = {value: node for node in nodes for value in node.inputs}
    peak = held = sum(size for value, size in sizes.items() if value.is_graph_input())
    for node in nodes:
        touched = {value for value in (*node.inputs, *node.outputs) if value is not None and value in sizes}
        freed = sum(sizes[one] for one in touched if last_user.get(one, node) is node and not one.is_graph_output())
        held += sum(sizes.get(value, 0) for value in node.outputs)
        peak = max(peak, held - freed if node.op_type in _VIEWS | ACTIVATIONS else held)
        held -= freed
    return peak
