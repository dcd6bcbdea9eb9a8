"""From an ONNX graph with QuantizeLinear and DequantizeLinear pairs (QDQ) to a float graph.

Weights keep their rounding. An activation's pair becomes a Clip to its range, since quantisers fold a ReLU into that.
"""

import re

import numpy as np
import onnx_ir as ir

from paritygate.pipeline._support.arrays import Array
from paritygate.pipeline.passes.graphs import (
    Edit,
    attribute,
    clean,
    computed_from_inputs,
    constant,
    constant_input,
    infer_shapes,
    operand,
)

_ON_INTEGERS = re.compile(r"Q[A-Z].*|.*Integer.*|DynamicQuantize.*|(De)?[qQ]uantizeLinear|MatMulNBits|MatMulBnb4")


def integer_operators(model: ir.Model) -> list[str]:
    """The graph's operators that make, take or compute with quantised values."""
    return sorted({node.op_type for node in model.graph.all_nodes() if _ON_INTEGERS.fullmatch(node.op_type)})


def dequantize(model: ir.Model) -> list[int] | None:
    """Edits the graph. Returns the number of levels of each activation that was rounded, or None if it has no QDQ."""
    if not (found := [node for node in model.graph.all_nodes() if node.op_type == "DequantizeLinear"]):
        return None
    varying, levels = computed_from_inputs(infer_shapes(model)), []
    for node in found:
        edit, (source, quantizer, bounds) = Edit(node), _source_of(node)
        if (grid := _grid(node, source)) is None:
            continue
        scale, zero = grid
        if quantizer is None:
            edit.replace_with(_scaled(source, scale, zero, edit))
        elif (own := _grid(quantizer, source)) and all(map(np.array_equal, own, grid)) and bounds:
            low, high = ((bound - zero) * scale for bound in bounds)
            if (fixed := constant(source)) is not None:
                edit.replace_with(edit.weight(np.asarray(np.rint(fixed.clip(low, high) / scale) * scale)))
                continue
            if scale.size == 1 and model.opset_imports[""] >= 11:
                result = edit.add("Clip", source, np.asarray(low), np.asarray(high))
            else:
                result = edit.add("Min", edit.add("Max", source, np.asarray(low)), np.asarray(high))
            if source in varying or node.graph is not model.graph:
                levels.append(bounds[1] - bounds[0] + 1)
            else:  # weights that the graph computes, as when BatchNorm is folded into them
                result = edit.add("Mul", edit.add("Round", edit.add("Div", result, scale)), scale)
            edit.replace_with(result)
    clean(model)
    return levels


def _source_of(node: ir.Node) -> tuple[ir.Value, ir.Node | None, tuple[int, int] | None]:
    """What was quantised, by which node, and to which whole numbers. With no such node, the integers themselves."""
    between, maker = [], operand(node, 0).producer()
    while maker and maker.op_type in ("Cast", "Clip", "Identity"):  # fewer than 8 bits are written with a Clip
        between.append(maker)
        maker = operand(maker, 0).producer()
    if not maker or maker.op_type != "QuantizeLinear":
        return operand(node, 0), None, None
    zero = constant_input(maker, 2)
    stated = ir.DataType(attribute(maker, "output_dtype") or ir.DataType.UINT8)
    dtype = stated if zero is None else ir.DataType.from_numpy(zero.dtype)
    if not dtype.is_integer():
        return operand(maker, 0), maker, None
    low = -(2 ** (dtype.bitwidth - 1)) if dtype.is_signed() else 0
    high = low + 2**dtype.bitwidth - 1
    for clip in (one for one in between if one.op_type == "Clip"):
        least, most = constant_input(clip, 1), constant_input(clip, 2)
        low, high = low if least is None else max(low, int(least)), high if most is None else min(high, int(most))
    return operand(maker, 0), maker, (low, high)


def _grid(node: ir.Node, value: ir.Value) -> tuple[Array, Array] | None:
    """The node's scale and zero point in float, shaped to broadcast over `value`. None unless they are fixed."""
    scale = constant_input(node, 1)
    zero = constant_input(node, 2) if any(node.inputs[2:]) else np.zeros(())
    if scale is None or zero is None:
        return None
    shape = value.shape if (fixed := constant(value)) is None else fixed.shape
    axis, block = attribute(node, "axis", 1), attribute(node, "block_size")

    def spread(array: Array) -> Array:
        if array.size == 1 or shape is None:
            return array.reshape(())
        if block:
            return array.repeat(block, axis).take(range(int(shape[axis])), axis)
        return array.reshape(-1, *[1] * (len(shape) - 1 - axis % len(shape)))

    if scale.size > 1 and (shape is None or (block and not isinstance(shape[axis], int))):
        return None
    return spread(scale.astype(np.float32)), spread(zero.astype(np.float32))


def _scaled(integers: ir.Value, scale: Array, zero: Array, edit: Edit) -> ir.Value:
    if (fixed := constant(integers)) is not None:
        return edit.weight(np.asarray((fixed.astype(np.float32) - zero) * scale))
    return edit.add("Mul", edit.add("Sub", edit.add("Cast", integers, to=ir.DataType.FLOAT.value), zero), scale)
