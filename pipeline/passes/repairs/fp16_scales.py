"""Stores tensors times a power of two, so that they lie within fp16's range, for a runtime that has no fp32 for them.

The factor goes into weights where it can, and comes out again before an operator that needs true values. In float32 a
power of two changes no digit, so the graph keeps its meaning on any input. The samples only set the factors.
"""

import math
from collections.abc import Hashable, Mapping

import numpy as np
import onnx_ir as ir

from paritygate.pipeline._support.arrays import FP16_SMALLEST_NORMAL
from paritygate.pipeline.passes.base import Example, GraphPass, assume, floats, is_to_fit_fp16, weights
from paritygate.pipeline.passes.graphs import (
    SAMPLES_KEY,
    Edit,
    attribute,
    clean,
    constant,
    data_operands,
    is_float,
    operand,
    scalar,
)
from paritygate.pipeline.passes.scales import bounds
from paritygate.pipeline.passes.scales.measuring import Magnitudes, measure
from paritygate.pipeline.passes.scales.operators import NORMS, OUT, equations
from paritygate.pipeline.passes.scales.solving import Exponents

LIKE_THE_SAMPLES = (
    "In fp16, values stay near the range that the samples showed. Scaled tensors have up to 16 times of room."
)
_ADDED_OPERATOR, _SCALED_TENSOR, _SCALED_CONSTANT = 1.0, 0.02, 0.01  # costs for each factor of two
_LARGEST_STEP = 12  # a factor must fit into fp16 too
_LEAST_GUARD = 2.0**-23


def _repair(model: ir.Model) -> bool:
    found = measure(clean(model), model.graph.meta[SAMPLES_KEY])
    if not found:
        return False
    exponents, guards = _choose(model, found)
    changed = False
    for node in list(model.graph):
        changed |= _rescale(node, exponents, guards)
    for output in list(model.graph.outputs):
        if (exponent := exponents.get(output, 0)) and (maker := output.producer()):
            true = _times(output, -exponent, Edit(maker))  # `clean` puts it after its maker
            true.name, true.type, true.shape, output.name = (
                output.name,
                output.type,
                output.shape,
                f"{output.name}_scaled",
            )
            model.graph.outputs[model.graph.outputs.index(output)] = true
    if changed:
        assume(model.graph[0], LIKE_THE_SAMPLES)
    return changed


def _choose(model: ir.Model, found: Mapping[ir.Value, Magnitudes]) -> tuple[dict[Hashable, int], set[Hashable]]:
    """The exponent of each value as it is made, and under `(node, position)` as it is used; and the guards' keys."""
    program, guards = Exponents(), set[Hashable]()
    for value, magnitudes in found.items():
        program.add_bounds(value, bounds.of_tensor(magnitudes))
        program.prefer({value: 1}, _ADDED_OPERATOR if value.is_graph_output() else _SCALED_TENSOR)
        if value.producer() is None or any(use.graph is not model.graph for use in value.consumers()):
            program.require({value: 1})
    for node in model.graph:
        made = [value for value in node.outputs if value in found]
        if node.outputs[0].const_value is not None or constant(node.outputs[0]) is not None:
            continue
        for equation in equations(node):
            for result in made if OUT in equation else node.outputs[:1]:
                program.require(
                    {result if place == OUT else (node, place): factor for place, factor in equation.items()}
                )
        for position, value in data_operands(node):
            if value in found:
                program.add_bounds((node, position), bounds.of_tensor(found[value]))
                program.prefer({(node, position): 1, value: -1}, _ADDED_OPERATOR)
            elif constant(value) is not None:
                program.add_bounds((node, position), bounds.of_constant(node, position))
                program.prefer({(node, position): 1}, _SCALED_CONSTANT)
            else:
                program.require({(node, position): 1})
        for place, own in bounds.of_inner_sums(node, found).items() if node.inputs and node.inputs[0] else ():
            program.add_bounds(node.outputs[0] if place == OUT else (node, place), own)
    for node, position in bounds.sensitive_operands(model):
        value, key = operand(node, position), (node, position)
        if value not in found:
            continue
        smallest = found[value].smallest
        # A divisor's guard only has to stay above zero, so it is what it guards that must keep its digits.
        if node.op_type != "Log" and (guard := bounds.epsilon_of(value)):
            guards.add(guard[:2])
            guarded = next((one for _, one in data_operands(guard[0]) if one in found), value)
            key, smallest = guard[:2], max(found[guarded].smallest, guard[2])
        program.add_bounds(key, bounds.against_underflow(smallest, FP16_SMALLEST_NORMAL))
    return program.solve(), guards


def _rescale(node: ir.Node, exponents: Mapping[Hashable, int], guards: set[Hashable]) -> bool:
    edit, changed, first = Edit(node), False, exponents.get((node, 0), 0)
    for position, value in data_operands(node):
        wanted, fixed = exponents.get((node, position), 0), constant(value)
        if fixed is not None:
            with np.errstate(over="ignore"):
                scaled = np.asarray(np.ldexp(fixed, wanted), np.float32)
            if (node, position) in guards:
                scaled = np.asarray(np.maximum(scaled, _LEAST_GUARD), np.float32)
            new = value if np.array_equal(scaled, fixed, equal_nan=True) else edit.weight(scaled)
        else:
            new = _times(value, wanted - exponents.get(value, 0) if (node, position) in exponents else 0, edit)
        node.replace_input_with(position, new)
        changed |= new is not value
    if first and node.op_type in NORMS | {"BatchNormalization"}:
        node.attributes["epsilon"] = ir.AttrFloat32("epsilon", attribute(node, "epsilon", 1e-5) * 4.0**first)
    elif node.op_type == "Exp" and (made := exponents.get(node.outputs[0], 0)):
        node.replace_input_with(0, edit.add("Add", operand(node, 0), scalar(made * math.log(2))))
        changed = True
    elif node.op_type == "Log" and first and is_float(node.outputs[0]):
        edit.replace_with(edit.add("Sub", edit.add("Log", operand(node, 0)), scalar(first * math.log(2))))
    return changed


def _times(value: ir.Value, exponent: int, edit: Edit) -> ir.Value:
    while exponent:
        step = max(min(exponent, _LARGEST_STEP), -_LARGEST_STEP)
        value, exponent = edit.add("Mul", value, scalar(2.0**step)), exponent - step
    return value


_CONSTANTS = {
    "large": scalar(800),
    "huge": scalar(2e5),
    "small": scalar(1e-5),
    "tiny": scalar(1e-10),
    "two": scalar(2),
    "w": weights(4, 4),
    "b": floats(1, -2, 3, 0),
}

PASS = GraphPass(
    summary="Scales tensors into fp16's range. Made only where fp16 breaks the model.",
    trigger=is_to_fit_fp16,
    edit=_repair,
    examples=[
        Example(f"(float[3,4] x) => (float[3,4] y) {{ {body} }}", _CONSTANTS, in_fp16=True)
        for body in (
            "v = Mul(x, large) p = Pow(v, two) m = ReduceMean<axes=[1]>(p) g = Add(m, small) r = Sqrt(g) y = Div(v, r)",
            "r = Relu(x) v = Mul(r, huge) g = Gemm(v, w, b) a = Relu(g) y = Mul(a, small)",
            "v = Mul(x, small) p = Mul(v, v) g = Add(p, tiny) y = Log(g)",
            "v = Mul(x, huge) n = LayerNormalization(v, b, b) y = Tanh(n)",
            "v = Mul(x, large) p = Mul(v, v) y = Sqrt(p)",
            "t = Tanh(x) v = Add(t, two) u = Mul(v, two) s = Mul(u, two) e = Exp(s) y = Mul(e, small)",
        )
    ],
    conditions=[LIKE_THE_SAMPLES],
)
