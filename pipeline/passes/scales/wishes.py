"""What fp16 asks of each tensor's exponent: a highest one against overflow, and a lowest one against underflow."""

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
QUIET = 2.0**-9  # a tensor whose largest value is above this in every sample keeps its digits
# What it costs to miss a wish by a factor of two, where the added operators cost about 1.
OVERFLOW, UNDERFLOW, MARGIN = 1000.0, 50.0, 4.0
_GUARDS = ("Add", "Max", "Clip")
_AVERAGES = ("ReduceMean", "GlobalAveragePool", "AveragePool")


@dataclass(frozen=True)
class Wish:
    exponent: float
    at_most: bool
    cost: float


def below_the_top(largest: float) -> Iterator[Wish]:
    if largest:
        yield Wish(math.log2(FP16_CROWDED / largest), True, OVERFLOW)
        roomy = math.log2(FP16_MAX / HEADROOM / largest)
        yield Wish(roomy if largest > FP16_CROWDED else max(roomy, 0), True, MARGIN)


def above_the_bottom(size: float, least: float) -> Iterator[Wish]:
    if 0 < size < math.inf:
        yield Wish(math.log2(least / size), False, UNDERFLOW)
        roomy = math.log2(least * HEADROOM / size)
        yield Wish(roomy if size < least else min(roomy, 0), False, MARGIN)


def of_tensor(found: Magnitudes) -> list[Wish]:
    return [*below_the_top(found.largest), *above_the_bottom(found.quietest, QUIET)]


def of_constant(node: ir.Node, position: int) -> list[Wish]:
    """A factor must keep its digits. A term need not, and a bound may become infinite."""
    fixed = constant(node.inputs[position])
    peak = 0 if fixed is None else finite_peak(fixed)
    if node.op_type == "BatchNormalization" or (node.op_type in ("Clip", "Min", "Max") and peak > FP16_MAX**2):
        return []
    is_factor = node.op_type in PRODUCTS | {"Div", "Einsum", "Gather"} and position < 2
    return [*below_the_top(peak), *(above_the_bottom(peak, QUIET) if is_factor else ())]


def inside(node: ir.Node, found: Mapping[ir.Value, Magnitudes]) -> dict[int, list[Wish]]:
    """For the node's first input and for `OUT`, on account of the sums that the operator holds on the way."""
    given, made = found.get(operand(node, 0)), found.get(node.outputs[0])
    if not given or not made or not made.size:
        return {}
    if may_use_winograd(node):
        return {at: list(below_the_top(WINOGRAD_GROWTH * one.largest)) for at, one in ((0, given), (OUT, made))}
    if node.op_type in _AVERAGES:
        return {0: list(below_the_top(made.largest * given.size / made.size))}
    if node.op_type in NORMS | {"ReduceL2", "LpNormalization"}:
        squares = [*below_the_top(4 * given.largest**2), *above_the_bottom(given.quietest**2, QUIET)]
        return {0: [Wish(one.exponent / 2, one.at_most, one.cost) for one in squares]}
    return {}


def sensitive_operands(model: ir.Model) -> Iterator[tuple[ir.Node, int]]:
    """Where even the smallest value counts: in a divisor, or under a root or a logarithm."""
    for node in model.graph:
        power = power_of(node)
        if node.op_type == "Div" and constant(node.inputs[1]) is None:
            yield node, 1
        elif node.op_type == "Log" or (power is not None and 0 != power < 1):
            yield node, 0


def guard_of(value: ir.Value) -> tuple[ir.Node, int, float] | None:
    """The node that keeps the value from zero with a small constant, that constant's position, and the constant."""
    node = value.producer()
    if node and node.op_type in MOVES | {"Expand", "Sqrt"} and node.inputs:
        return guard_of(operand(node, 0))
    for position, one in data_operands(node) if node and node.op_type in _GUARDS else ():
        if (
            node
            and (fixed := constant(one)) is not None
            and fixed.size == 1
            and 0 < fixed.item() < FP16_SMALLEST_NORMAL
        ):
            return node, position, float(fixed.item())
    return None
