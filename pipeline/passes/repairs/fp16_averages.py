"""A global average as a mean of each row, and then of the rows.

A sum in one fp16 number stops growing at 2,048 times the size of its terms.
"""

import math

import onnx_ir as ir

from paritygate.pipeline.passes.base import Example, GraphPass, is_to_fit_fp16
from paritygate.pipeline.passes.graphs import Edit, attribute, operand, rewrite, static_shape

_FEW = 64  # values, whose sum loses next to nothing


def _repair(model: ir.Model) -> bool:
    return rewrite(model, ["GlobalAveragePool", "AveragePool"], _by_axis)


def _by_axis(node: ir.Node, edit: Edit) -> ir.Value | None:
    value = operand(node, 0)
    lengths = (static_shape(value) or [])[2:]
    is_global = list(attribute(node, "kernel_shape", lengths)) == lengths and not any(attribute(node, "pads", ()))
    if value.shape is None or not is_global or attribute(node, "auto_pad", "NOTSET") != "NOTSET":
        return None
    if lengths and math.prod(lengths) <= _FEW:
        return None
    for axis in range(len(value.shape) - 1, 1, -1):
        value = edit.along("ReduceMean", value, axis, keepdims=1)
    return value


PASS = GraphPass(
    summary="Writes a global average pool as a mean along each axis. Made only where fp16 breaks the model.",
    trigger=is_to_fit_fp16,
    edit=_repair,
    examples=[
        Example(f"(float[1,2,9,8] x) => (float[1,2,1,1] y) {{ y = {pool}(x) }}", in_fp16=True)
        for pool in ("GlobalAveragePool", "AveragePool<kernel_shape=[9,8]>")
    ],
)
