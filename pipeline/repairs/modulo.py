"""MNN 3.6 gives `fmod` the divisor's sign, and pnnx 20261020 has no Mod. Floor and plain arithmetic work in both."""

import onnx_ir as ir

from paritygate.pipeline.graphs import Edit, attribute, operand, rewrite


def apply(model: ir.Model) -> bool:
    return rewrite(model, ["Mod"], _as_arithmetic)


def _as_arithmetic(node: ir.Node, edit: Edit) -> ir.Value | None:
    dividend, divisor = operand(node, 0), operand(node, 1)
    if dividend.dtype != ir.DataType.FLOAT:
        return None
    quotient = edit.add("Div", dividend, divisor)
    if attribute(node, "fmod"):  # towards zero: the floor of the positive part, less that of the negative part
        up, down = (edit.add("Floor", edit.add("Relu", part)) for part in (quotient, edit.add("Neg", quotient)))
        whole = edit.add("Sub", up, down)
    else:
        whole = edit.add("Floor", quotient)
    return edit.add("Sub", dividend, edit.add("Mul", whole, divisor))
