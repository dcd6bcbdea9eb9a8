"""The screen: a graph that rounds each tensor to fp16, as a phone stores it. Sums inside an operator stay in fp32."""

import onnx_ir as ir

from paritygate.pipeline._support.arrays import in_fp16
from paritygate.pipeline.passes.graphs import Edit, clean, computed_from_inputs, constant, data_operands, infer_shapes
from paritygate.pipeline.passes.node_names import MOVES

_COMMUTES = MOVES - {"Constant", "Cast"} | {"Concat", "Expand", "MaxPool"}  # rounded values in, rounded values out
_FLOAT = ir.DataType.FLOAT


def round_to_fp16(model: ir.Model) -> ir.Model:
    """Edits the model in place. Each tensor keeps its name, and holds its value from before it is rounded."""
    varying, rounded = computed_from_inputs(infer_shapes(model)), dict[ir.Value, ir.Value]()

    def stored(value: ir.Value, edit: Edit) -> ir.Value:
        if value not in rounded:
            fixed, maker = constant(value), value.producer()
            if fixed is not None:
                rounded[value] = edit.weight(in_fp16(fixed))
            elif maker and maker.op_type in _COMMUTES and value in varying:
                rounded[value] = value
            else:
                rounded[value] = edit.add(
                    "Cast", edit.add("Cast", value, to=ir.DataType.FLOAT16.value), to=_FLOAT.value
                )
        return rounded[value]

    for node in [node for node in model.graph if node.outputs[0] in varying]:
        edit = Edit(node)
        for position, value in data_operands(node):
            if node.op_type != "Relu":  # rounding after it is the same, and lets ONNX Runtime fuse it
                node.replace_input_with(position, stored(value, edit))
    return clean(model)
