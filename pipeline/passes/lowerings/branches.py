"""An `if` on the data, as `torch.cond` and scripted models export it: both sides are computed, and one is chosen."""

import onnx_ir as ir

from paritygate.pipeline.passes.base import Example, GraphPass
from paritygate.pipeline.passes.graphs import attribute, has_branches, scalar
from paritygate.pipeline.passes.tensors import Call, NotLowerable, Tensor, lower


def _both_sides(call: Call) -> list[Tensor]:
    sides = [inlined(call, call.setting(name), {}) for name in ("then_branch", "else_branch")]
    if any(one.shape != other.shape for one, other in zip(*sides, strict=True)):
        raise NotLowerable
    return [call[0].reshape().choose(one, other) for one, other in zip(*sides, strict=True)]


def inlined(call: Call, body: ir.Graph, outer: dict[ir.Value, Tensor]) -> list[Tensor]:
    """Adds an inner graph's nodes in the call's place, and returns its outputs. `outer` stands for values it reads."""
    made = outer | {value: call.constant(Tensor(value, call).array) for value in body.initializers.values()}
    for node in body:
        inputs = [made.get(value, Tensor(value, call)) if value else None for value in node.inputs]
        if node.op_type == "If" and inputs[0]:
            results = inlined(call, attribute(node, "then_branch" if inputs[0].array.item() else "else_branch"), made)
        elif node.domain or has_branches(node):
            raise NotLowerable
        else:
            results = call.op_with_outputs(node.op_type, inputs, node.attributes, len(node.outputs))
        made |= zip(node.outputs, results, strict=True)
    return [made.get(value, Tensor(value, call)) for value in body.outputs]


PASS = GraphPass(
    summary="An `If` whose sides have the same shapes. Both are computed.",
    trigger=["If"],
    edit=lambda model: lower(model, {"If": _both_sides}),
    examples=[
        Example(
            """(float[1,4] x) => (float[1,4] y) {
                top = ReduceMax<keepdims=0>(x) high = Greater(top, one)
                y = If(high) <
                    then_branch = a () => (float[1,4] p) { p = Neg(x) },
                    else_branch = b () => (float[1,4] q) { q = Relu(x) }
                >
            }""",
            {"one": scalar(1)},
            opset=18,
        )
    ],
)
