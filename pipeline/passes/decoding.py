"""Finding the decoding at the end of a detector, which one int8 scale for each tensor would ruin."""

from dataclasses import dataclass

import onnx_ir as ir

from paritygate.pipeline.passes.cutting import is_computable
from paritygate.pipeline.passes.graphs import computed_from_inputs, constant, is_float
from paritygate.pipeline.passes.node_names import MOVES, WEIGHTED

# Their result holds only values of their first input.
_PICKS = MOVES | {"Gather", "GatherElements", "GatherND", "TopK", "ReduceMax", "Expand", "Tile"}
_JOINS = ("Concat", "ScatterND")


@dataclass(frozen=True)
class Decoding:
    """The tensors in front of it, and what int8 would do to it, as a clause."""

    cut: list[str]
    reason: str


def find_decoding(model: ir.Model, has_detections: bool) -> Decoding | None:
    """The steps after a folded graph's last layers, if they put scores beside other values or decode from anchors.

    Only a model that is said to detect is searched for anchors, since a table of any other kind looks the same.
    """
    computed, ending = computed_from_inputs(model), _after_the_layers(model)
    reasons = {
        node: reason
        for node in model.graph
        if node in ending and (reason := _mixes_scales(node) or (has_detections and _adds_anchors(node)))
    }
    if not reasons:
        return None
    harmed = set(reasons)
    for node in model.graph:
        if harmed.intersection(node.predecessors()):
            harmed.add(node)
    needed, cut = set(harmed), dict[str, None]()
    for node in reversed(model.graph):
        if node in ending and needed.intersection(node.successors()):
            needed.add(node)
    for node in (node for node in model.graph if node not in ending):
        for value in node.outputs:
            users = value.consumers()
            if value in computed and needed.intersection(users) and ending.issuperset(users):
                cut[str(value.name)] = None
    worst = next((node for node in reasons if _mixes_scales(node)), next(iter(reasons)))
    return Decoding(list(cut), reasons[worst]) if cut else None


def _after_the_layers(model: ir.Model) -> set[ir.Node]:
    """The nodes that the host can compute, and that lead only to others of them."""
    found = set[ir.Node]()
    for node in reversed(model.graph):
        reads_an_input = any(one and one.is_graph_input() and one.const_value is None for one in node.inputs)
        if is_computable(node) and not _is_of_a_layer(node) and not reads_an_input:
            found.update([node] * found.issuperset(node.successors()))
    return found


def is_expected_value(product: ir.Node) -> bool:
    """Whether a convolution or matrix product only weighs probabilities by one fixed row, as DFL does for a box."""
    weights = [array for array in map(constant, product.inputs[:2]) if array is not None]
    return len(weights) == 1 and weights[0].size == max(weights[0].shape) and any(map(_is_score, product.inputs[:2]))


def _is_of_a_layer(node: ir.Node) -> bool:
    """A layer takes its bias and its ReLU along."""
    if node.op_type in WEIGHTED:
        return not is_expected_value(node)
    before = node.predecessors()
    is_bias = node.op_type == "Add" and [one.op_type for one in before if one.op_type != "Constant"] == ["MatMul"]
    return (is_bias or node.op_type == "Relu") and any(map(_is_of_a_layer, before))


def _is_score(value: ir.Value | None) -> bool:
    """Whether it lies between 0 and 1, because it comes from a sigmoid or a softmax."""
    if not value or not (node := value.producer()) or not is_float(value):
        return False
    if node.op_type in ("Concat", "Mul"):
        return all(map(_is_score, node.inputs))
    if node.op_type in (*_PICKS, "Sqrt"):
        return bool(node.inputs) and _is_score(node.inputs[0])
    return node.op_type in ("Sigmoid", "Softmax")


def _mixes_scales(node: ir.Node) -> str | None:
    joined = [one for one in node.inputs if one and is_float(one) and constant(one) is None]
    if node.op_type in _JOINS and len(set(map(_is_score, joined))) == 2:
        return f"{node.name} would give scores between 0 and 1 the same scale as other values, such as boxes"
    return None


def _adds_anchors(node: ir.Node) -> str | None:
    tables = [array for array in map(constant, node.inputs) if array is not None and array.size > 1]
    if node.op_type in ("Add", "Sub") and tables and is_float(node.outputs[0]):
        return f"{node.name} would round the boxes' places to 256 steps across the image"
    return None
