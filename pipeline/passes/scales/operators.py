"""How each operator passes a scale on. If its inputs are stored times 2**a and 2**b, a Mul gives 2**(a + b)."""

from collections.abc import Mapping

import onnx_ir as ir

from paritygate.pipeline.passes.graphs import constant_input, data_operands, is_float
from paritygate.pipeline.passes.node_names import MOVES

OUT = -1  # stands for the output, where the inputs go by their positions
Equation = Mapping[int, float]  # the exponents, each times its factor, add up to zero

PRODUCTS = {"Mul", "MatMul", "Conv", "ConvTranspose", "Gemm"}
NORMS = {"LayerNormalization", "InstanceNormalization", "GroupNormalization"}
SAME_SCALE = MOVES | {
    *("Add", "Sub", "Sum", "Neg", "Abs", "Relu", "LeakyRelu", "Min", "Max", "Clip", "Where", "Concat", "Pad", "CumSum"),
    *("ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceL1", "ReduceL2", "TopK", "Resize", "Trilu"),
    *("MaxPool", "AveragePool", "GlobalMaxPool", "GlobalAveragePool", "DepthToSpace", "SpaceToDepth"),
    *("Expand", "Tile", "Gather", "GatherElements", "GatherND", "ScatterND"),
}
_COMPARISONS = {"Equal", "Greater", "Less", "GreaterOrEqual", "LessOrEqual", "ArgMax", "ArgMin"}
_POWERS = {"Sqrt": 0.5, "Reciprocal": -1.0, "ReduceSumSquare": 2.0, "Sign": 0.0, "LpNormalization": 0.0, "Log": 0.0}


def equations(node: ir.Node) -> list[Equation]:
    """What must hold between the exponents of a node's float inputs and outputs. Without a rule, all are zero."""
    kind, positions = node.op_type, [position for position, _ in data_operands(node)]
    gives_float, rule = is_float(node.outputs[0]), None
    if node.domain or not positions or positions[0] != (kind == "Where") or _has_unscaled_attributes(node):
        pass
    elif kind in ("Shape", "Size"):
        return []
    elif kind in _COMPARISONS:
        return [{positions[0]: 1, other: -1} for other in positions[1:]]
    elif gives_float and (rule := _of_arithmetic(node, positions)) is not None:
        return rule
    return [{position: 1} for position in [*positions, OUT]]


def _of_arithmetic(node: ir.Node, positions: list[int]) -> list[Equation] | None:
    kind, power = node.op_type, power_of(node)
    if kind in SAME_SCALE:
        return [{position: 1, OUT: -1} for position in positions]
    if power is not None:
        return [{0: power, OUT: -1}]
    if kind in PRODUCTS | {"Div"} and positions[:2] == [0, 1]:
        return [{0: 1, 1: -1 if kind == "Div" else 1, OUT: -1}, *({bias: 1, OUT: -1} for bias in positions[2:])]
    if kind == "Einsum":
        return [{**dict.fromkeys(positions, 1), OUT: -1}]
    if kind in ("PRelu", "GridSample"):
        return [{0: 1, OUT: -1}, {1: 1}]
    if kind == "Exp":  # its scale is a number added to the input
        return [{0: 1}]
    if kind in NORMS and len(node.outputs) == 1:
        return [{position: 1, OUT: -1} for position in positions[1:]]
    if kind == "BatchNormalization" and len(node.outputs) == 1:
        return [{1: 1, OUT: -1}, {2: 1, OUT: -1}, {0: 1, 3: -1}, {0: 2, 4: -1}]
    return None


def power_of(node: ir.Node) -> float | None:
    """p, if scaling the node's first input by s scales its output by s**p."""
    if node.op_type == "Pow" and (exponent := constant_input(node, 1)) is not None and exponent.size == 1:
        return float(exponent.item())
    return _POWERS.get(node.op_type)


def _has_unscaled_attributes(node: ir.Node) -> bool:
    return any(name in node.attributes for name in ("min", "max", "value")) or bool(
        node.attributes.get_float("extrapolation_value", 0)
    )
