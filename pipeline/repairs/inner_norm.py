"""pnnx 20261020 turns `F.normalize` over any axis but the channels into a layer that reads stray memory.

The length is spelt out, so that pnnx does not see the pattern.
"""

import onnx_ir as ir

from paritygate.pipeline.graphs import Edit, attribute, constant, operand, rewrite


def apply(model: ir.Model) -> bool:
    return rewrite(model, ["ReduceL2"], _spelt_out)


def _spelt_out(node: ir.Node, edit: Edit) -> ir.Value | None:
    value = operand(node, 0)
    axes = constant(node.inputs[1]) if len(node.inputs) > 1 else attribute(node, "axes")
    if axes is None or value.shape is None or len(axes) != 1 or (axis := int(axes[0]) % len(value.shape)) == 1:
        return None
    return edit.add(
        "Sqrt", edit.reduced("ReduceSum", edit.add("Mul", value, value), axis, attribute(node, "keepdims", 1))
    )
