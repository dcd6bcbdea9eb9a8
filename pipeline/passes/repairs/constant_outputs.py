"""A constant output, such as YOLACT's priors, made to depend on an input."""

import onnx_ir as ir

from paritygate.pipeline.passes.base import Example, GraphPass, weights
from paritygate.pipeline.passes.graphs import Edit, constant


def _repair(model: ir.Model) -> bool:
    floats = [value for value in model.graph.outputs if value.dtype == ir.DataType.FLOAT]
    fixed = {value: array for value in floats if (array := constant(value)) is not None}
    computed = next((value for value in floats if value not in fixed), None)
    if not fixed or computed is None:
        return False
    edit = Edit(model.graph[-1])  # `clean` sorts the new nodes into place
    one_value = edit.sliced(edit.reshaped(computed, [1, -1]), 1, 0, 1)
    zero = edit.add("Relu", edit.add("Neg", edit.add("Abs", edit.reshaped(one_value, [1]))))  # × 0 would be folded
    for value, array in fixed.items():
        edit.redirect(value, edit.add("Add", array, zero))
    return True


PASS = GraphPass(
    summary="Adds a computed zero to an output that is a constant, such as a detector's priors.",
    trigger=lambda model: any(constant(value) is not None for value in model.graph.outputs),
    edit=_repair,
    examples=[
        Example(
            "(float[1,4] x) => (float[1,4] y, float[2,3] priors) { y = Relu(x) priors = Identity(fixed) }",
            {"fixed": weights(2, 3)},
        ),
    ],
)
