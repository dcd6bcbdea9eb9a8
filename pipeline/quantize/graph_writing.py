"""Writing the quantiser's decisions into the ONNX graph, for the converters that read them from there."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import onnx_ir as ir

from paritygate.pipeline._support.arrays import Array
from paritygate.pipeline.backends.embeddings import levels_and_peaks
from paritygate.pipeline.backends.int8 import Decisions, Int8Layer
from paritygate.pipeline.passes.graphs import Edit, attribute, clean, constant, operand, scalar, static_shape
from paritygate.pipeline.quantize.products import Product, find_tables


def write_decisions(model: ir.Model, products: Mapping[str, Product], decisions: Decisions, with_qdq: bool) -> None:
    """Replaces each weight by a float that int8 holds exactly.

    With `with_qdq`, QuantizeLinear and DequantizeLinear pairs state every range too.
    """
    inputs = dict[tuple[str, int], ir.Value]()
    for node, table in list(find_tables(model)):
        if node.name in decisions.tables:
            _write_table(node, table, with_qdq)
    for layer in decisions.layers:
        product = products[layer.node]
        edit, source, value = Edit(product.node), product.source, operand(product.node, 0)
        # Beside a matrix product, rknn-toolkit2 2.5 loses a factor, or makes a batch of the rows and the file as large
        # as in fp16. So the product becomes a convolution.
        shape = static_shape(value) if with_qdq and not product.kernel else None
        rows = shape[:-1] if shape else None
        product = replace(product, kernel=(1, 1)) if rows else product
        if source not in inputs:
            if rows:
                turned = edit.transposed(edit.reshaped(value, [1, math.prod(rows), product.rows.shape[1]]), [0, 2, 1])
                value = edit.reshaped(turned, [1, product.rows.shape[1], 1, math.prod(rows)])
            value = value if layer.gain is None else edit.add("Mul", value, _by_channel(product, layer.gain))
            inputs[source] = _quantize_dequantize(edit, value, *layer.input_range) if with_qdq else value
        last, bias, computed = _bias_of(product, edit)
        result = _multiplied(product, layer, inputs[source], bias, edit, with_qdq)
        if rows:
            turned = edit.transposed(edit.reshaped(result, [1, len(product.rows), math.prod(rows)]), [0, 2, 1])
            result = edit.reshaped(turned, [*rows, len(product.rows)])
        edit.redirect(last, result if computed is None else edit.add("Add", result, computed))
    clean(model)


def _bias_of(product: Product, edit: Edit) -> tuple[ir.Value, Array, ir.Value | None]:
    """The layer's last value, its bias for each output channel, and any other term that it adds."""
    node, zeros = product.node, np.zeros(len(product.rows), np.float32)
    last, own, beta = node.outputs[0], node.inputs[2] if len(node.inputs) > 2 else None, attribute(node, "beta", 1.0)
    if (following := product.next_bias)[1] is not None:
        return following[0], following[1], None
    if own is None:
        return last, zeros, None
    if (bias := constant(own)) is not None and bias.shape[-1:] in ((), (bias.size,)):
        return last, zeros + bias.ravel() * np.float32(beta), None
    if node.op_type == "Conv":
        return last, zeros, edit.reshaped(own, [-1, *[1] * len(product.kernel)])
    return last, zeros, edit.add("Mul", own, scalar(beta))


def _multiplied(
    product: Product, layer: Int8Layer, source: ir.Value, bias: Array, edit: Edit, with_qdq: bool
) -> ir.Value:
    node, is_conv = product.node, bool(product.kernel)
    gain = layer.output_gain
    steps, bias = layer.steps * gain, (bias + layer.correction) * gain
    levels = np.ascontiguousarray(layer.levels.reshape(len(steps), -1, *product.kernel) if is_conv else layer.levels.T)
    if with_qdq:
        weights = edit.add("DequantizeLinear", levels, steps, np.zeros(len(steps), np.int8), axis=int(not is_conv))
    else:
        weights = edit.weight(np.ascontiguousarray((levels.T * steps).T if is_conv else levels * steps))
    if is_conv:
        settings = {name: one.value for name, one in node.attributes.items() if node.op_type == "Conv"}
        result = edit.add("Conv", source, weights, bias, **settings)
    elif node.op_type == "Gemm":
        result = edit.add("Gemm", source, weights, bias)
    else:
        result = edit.add("Add", edit.add("MatMul", source, weights), bias)
    if not with_qdq:
        return result
    return edit.add("Mul", _quantize_dequantize(edit, result, *layer.output_range), _by_channel(product, 1 / gain))


def _by_channel(product: Product, values: Array) -> Array:
    return np.asarray(values, np.float32).reshape(-1, *[1] * len(product.kernel))


def _quantize_dequantize(edit: Edit, value: ir.Value, low: float, high: float) -> ir.Value:
    low, high = min(low, 0), max(high, 0)
    step = (high - low) / 255 or 1.0
    range_ = scalar(step), np.array(round(-128 - low / step), np.int8)
    return edit.add("DequantizeLinear", edit.add("QuantizeLinear", value, *range_), *range_)


def _write_table(node: ir.Node, table: Array, with_qdq: bool) -> None:
    edit, ids, (levels, peaks) = Edit(node), operand(node, 1), levels_and_peaks(table)
    if with_qdq:
        rows = edit.add("Gather", edit.add("DequantizeLinear", levels, scalar(1 / 127), np.array(0, np.int8)), ids)
        rows = _quantize_dequantize(edit, rows, -128 / 127, 1)
    else:
        rows = edit.add("Mul", edit.add("Cast", edit.add("Gather", levels, ids), to=ir.DataType.FLOAT), scalar(1 / 127))
    edit.replace_with(edit.add("Mul", rows, edit.add("Gather", peaks, ids)))
