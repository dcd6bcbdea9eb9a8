"""How far a graph's class numbers and booleans are from a tie. The scores in front of them show what they hide."""

import numpy as np
import onnx_ir as ir

from paritygate.pipeline._support.arrays import Array, Arrays, rms
from paritygate.pipeline.passes.graphs import attribute, constant

_RANKS = {"ArgMax", "ArgMin", "TopK"}
_COMPARES = {"Greater", "GreaterOrEqual", "Less", "LessOrEqual"}
_LAYERS = {"Conv", "ConvTranspose", "Gemm", "MatMul", "Einsum", "LSTM", "GRU", "RNN"}
_JUMPS = _RANKS | _COMPARES | {"NonMaxSuppression", "NonZero", "Round", "Floor", "Ceil", "If", "Loop", "Scan"}
_KEEPS_PLACES = {"Cast", "Identity", "Reshape", "Squeeze", "Unsqueeze", "Flatten", "Not"}
_BY_ELEMENT = {"Add", "Sub", "Mul"}  # with a constant, as where ids start at 1
_MASKED, _SMALLEST_PROBABILITY = 1e4, 1e-6
_SPREADS = 3  # the best of many scores leads the mean by about this many standard deviations; of two, by only one


def deciding_nodes(model: ir.Model) -> dict[str, ir.Node]:
    """By graph output, the node that decides each of its values from scores.

    Scores that follow from an earlier decision are left out: a tie there may change them by any amount.
    """
    found = {str(value.name): node for value in model.graph.outputs if (node := _decided_by(value))}
    noisy, jumped = set[ir.Value | None](), set[ir.Value | None]()  # a mask or a size has no noise, and so no ties
    for node in (node for node in model.graph if found and node.op_type != "Shape"):
        if node.op_type in _LAYERS or noisy.intersection(node.inputs):
            noisy.update(node.outputs)
            jumped.update(node.outputs[-1:] if node.op_type in _JUMPS else ())
        if jumped.intersection(node.inputs):
            jumped.update(node.outputs)
    return {name: node for name, node in found.items() if not jumped.intersection(node.inputs)}


def leads_at(node: ir.Node, values: Arrays) -> tuple[Array, float]:
    """How far each of the node's results is from a tie, and the scale of its scores. `values` holds its inputs."""
    scores, *others = (values[str(one.name)].astype(np.float64) for one in node.inputs if one is not None)
    are_probabilities = scores.size and scores.min() >= 0 and scores.max() <= 1
    if node.op_type in _COMPARES:
        both = [scores, others[0]]
        if are_probabilities and others[0].min() > 0 and others[0].max() < 1:
            both = [_log(one) - _log(1 - one) for one in both]
        leads = np.abs(np.nan_to_num(both[0] - both[1]))
        return leads.clip(0, _MASKED).astype(np.float32), _SPREADS * rms(leads[leads < _MASKED])
    axis = attribute(node, "axis", -1 if node.op_type == "TopK" else 0)
    sign = 1 if node.op_type != "ArgMin" and attribute(node, "largest", 1) else -1
    scores = sign * (_log(scores) if are_probabilities else scores.clip(-_MASKED, _MASKED))
    ranked = -np.sort(-np.moveaxis(scores, axis, -1))
    count = int(others[0].item()) if others else attribute(node, "k", 1)
    steps = -np.diff(ranked[..., : count + 1], prepend=np.inf, append=-np.inf)
    leads = np.minimum(steps[..., :count], steps[..., 1 : count + 1]).clip(0, _MASKED)
    ordinary = np.ma.masked_where(np.abs(ranked) >= _MASKED / 2, ranked)
    lead, spread = (rms(np.ma.compressed(one)) for one in (ordinary.max(-1) - ordinary.mean(-1), ordinary.std(-1)))
    return np.moveaxis(leads, -1, axis).astype(np.float32), max(lead, _SPREADS * spread)


def _decided_by(value: ir.Value | None) -> ir.Node | None:
    while value is not None and (node := value.producer()):
        if node.op_type in _RANKS | _COMPARES:
            is_in_order = attribute(node, "sorted", 1) and value is node.outputs[-1]
            return node if is_in_order else None
        if node.op_type in _BY_ELEMENT and len(varying := [one for one in node.inputs if constant(one) is None]) == 1:
            value = varying[0]
        else:
            value = node.inputs[0] if node.op_type in _KEEPS_PLACES else None
    return None


def _log(probabilities: Array) -> Array:
    return np.log(np.maximum(probabilities, _SMALLEST_PROBABILITY))
