"""Exported attention holds `Where(IsNaN(x), 0, x)`, and neither ncnn 20261020 nor MNN 3.6 has IsNaN.

The guard acts only on a fully masked row. If the samples have one, the gate fails on the NaN.
"""

import onnx_ir as ir

from paritygate.pipeline.graphs import Edit, operand, rewrite


def apply(model: ir.Model) -> bool:
    return rewrite(model, ["Where"], _unguarded)


def _unguarded(node: ir.Node, edit: Edit) -> ir.Value | None:
    test, value = operand(node, 0).producer(), operand(node, 2)
    source = value.producer()
    guards_softmax = (
        test and test.op_type == "IsNaN" and test.inputs[0] is value and source and source.op_type == "Softmax"
    )
    return value if guards_softmax else None
