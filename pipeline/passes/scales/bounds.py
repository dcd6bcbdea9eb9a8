"""The bounds that fp16 puts on each tensor's scale: an upper one against overflow, a lower one against underflow."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import onnx_ir as ir

from paritygate.pipeline._support.arrays import (
    FP16_CROWDED,
    FP16_MAX,
    FP16_SMALLEST_NORMAL,
    WINOGRAD_GROWTH,
    finite_peak,
)
from paritygate.pipeline.passes.graphs import constant, data_operands, may_use_winograd, operand
from paritygate.pipeline.passes.node_names import MOVES
from paritygate.pipeline.passes.scales.measuring import Magnitudes
from paritygate.pipeline.passes.scales.operators import NORMS, OUT, PRODUCTS, power_of

HEADROOM = 16  # for inputs that the samples do not show, wherever a tensor has to be scaled at all
MIN_PEAK = 2.0**-9  # a tensor whose largest value is above this in every sample keeps its digits
# What it costs to miss a bound by a factor of two, where the added operators cost about 1.
OVERFLOW, UNDERFLOW, MARGIN = 1000.0, 50.0, 4.0
_EPSILON_OPERATORS = ("Add", "Max", "Clip")
_AVERAGES = ("ReduceMean", "GlobalAveragePool", "AveragePool")


@dataclass(frozen=True)
class Bound:
    """A soft bound on the exponent of a tensor's scale. Each factor of two by which it is missed has the `cost`."""

    exponent: float
    at_most: bool
    cost: float


def against_overflow(largest: float) -> Iterator[Bound]:
    """Upper bounds that keep values up to `largest` finite, and that leave them headroom if they are scaled."""
    if largest:
        yield Bound(math.log2(FP16_CROWDED / largest), True, OVERFLOW)
        with_headroom = math.log2(FP16_MAX / HEADROOM / largest)
        yield Bound(with_headroom if largest > FP16_CROWDED else max(with_headroom, 0), True, MARGIN)


def against_underflow(size: float, least: float) -> Iterator[Bound]:
    """Lower bounds that scale values of magnitude `size` to `least` or more."""
    if 0 < size < math.inf:
        yield Bound(math.log2(least / size), False, UNDERFLOW)
        with_headroom = math.log2(least * HEADROOM / size)
        yield Bound(with_headroom if size < least else min(with_headroom, 0), False, MARGIN)


def of_tensor(found: Magnitudes) -> list[Bound]:
    return [*against_overflow(found.largest), *against_underflow(found.smallest_peak, MIN_PEAK)]


def of_constant(node: ir.Node, position: int) -> list[Bound]:
    """The bounds for a constant operand. A factor must not underflow, an added term may, and a clip may overflow."""
    fixed = constant(node.inputs[position])
    peak = 0 if fixed is None else finite_peak(fixed)
    if node.op_type == "BatchNormalization" or (node.op_type in ("Clip", "Min", "Max") and peak > FP16_MAX**2):
        return []
    is_factor = node.op_type in PRODUCTS | {"Div", "Einsum", "Gather"} and position < 2
    return [*against_overflow(peak), *(against_underflow(peak, MIN_PEAK) if is_factor else ())]


def of_inner_sums(node: ir.Node, found: Mapping[ir.Value, Magnitudes]) -> dict[int, list[Bound]]:
    """Bounds for the node's first input and for `OUT`, so that the sums inside the operator fit into fp16 too."""
    of_input, of_output = found.get(operand(node, 0)), found.get(node.outputs[0])
    if not of_input or not of_output or not of_output.size:
        return {}
    if may_use_winograd(node):
        return {
            at: list(against_overflow(WINOGRAD_GROWTH * one.largest)) for at, one in ((0, of_input), (OUT, of_output))
        }
    if node.op_type in _AVERAGES:
        return {0: list(against_overflow(of_output.largest * of_input.size / of_output.size))}
    if node.op_type in NORMS | {"ReduceL2", "LpNormalization"}:
        squares = [*against_overflow(4 * of_input.largest**2), *against_underflow(of_input.smallest_peak**2, MIN_PEAK)]
        return {0: [Bound(one.exponent / 2, one.at_most, one.cost) for one in squares]}
    return {}


def sensitive_operands(model: ir.Model) -> Iterator[tuple[ir.Node, int]]:
    """The operands, as node and position, in which tiny values matter: divisors, and those of roots and logarithms."""
    for node in model.graph:
        power = power_of(node)
        if node.op_type == "Div" and constant(node.inputs[1]) is None:
            yield node, 1
        elif node.op_type == "Log" or (power is not None and 0 != power < 1):
            yield node, 0


def epsilon_of(value: ir.Value) -> tuple[ir.Node, int, float] | None:
    """The node that keeps the value from zero with an epsilon, the epsilon's position, and its size."""
    node = value.producer()
    if node and node.op_type in MOVES | {"Expand", "Sqrt"} and node.inputs:
        return epsilon_of(operand(node, 0))
    for position, one in data_operands(node) if node and node.op_type in _EPSILON_OPERATORS else ():
        if (
            node
            and (fixed := constant(one)) is not None
            and fixed.size == 1
            and 0 < fixed.item() < FP16_SMALLEST_NORMAL
        ):
            return node, position, float(fixed.item())
    return None
