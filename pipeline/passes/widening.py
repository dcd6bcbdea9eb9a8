"""Widening all that is fp16 or bf16 in an ONNX graph to float32."""

import numpy as np
import onnx_ir as ir

_HALVES = (ir.DataType.FLOAT16, ir.DataType.BFLOAT16)
_TYPE_ATTRIBUTES = ("to", "dtype", "output_dtype", "output_datatype", "stash_type")


def widen(model: ir.Model) -> bool:
    """Widens weights, constants, casts, inputs and outputs in place. Returns whether there were any."""
    changed = False
    for graph in [*model.graphs(), *(function.graph for function in model.functions.values())]:
        for value in [*graph.inputs, *graph.initializers.values(), *(one for node in graph for one in node.outputs)]:
            if value.const_value is not None and value.const_value.dtype in _HALVES:
                value.const_value, changed = _widened(value.const_value), True
            if value.dtype in _HALVES:
                value.dtype, changed = ir.DataType.FLOAT, True
        for node in graph:
            for name, one in list(node.attributes.items()):
                if one.type == ir.AttributeType.TENSOR and one.value is not None and one.value.dtype in _HALVES:
                    node.attributes[name], changed = ir.AttrTensor(name, _widened(one.value)), True
                elif name in _TYPE_ATTRIBUTES and one.value in _HALVES:
                    node.attributes[name], changed = ir.AttrInt64(name, ir.DataType.FLOAT.value), True
    return changed


def _widened(tensor: ir.TensorProtocol) -> ir.TensorProtocol:
    return ir.tensor(tensor.numpy().astype(np.float32), name=tensor.name)
