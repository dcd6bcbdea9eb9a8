"""An `if` on the data, as `torch.cond` and scripted models export it: both sides are computed, and one is chosen."""

import onnx_ir as ir

from paritygate.pipeline.passes.base import EVERY_RUNTIME, Example, GraphPass
from paritygate.pipeline.passes.graphs import scalar
from paritygate.pipeline.passes.tensors import Call, NotLowerable, Tensor, lower


def _both_sides(call: Call) -> list[Tensor]:
    sides = [_computed(call, call.setting(name)) for name in ("then_branch", "else_branch")]
    if any(one.shape != other.shape for one, other in zip(*sides, strict=True)):
        raise NotLowerable
    return [call[0].reshape().choose(one, other) for one, other in zip(*sides, strict=True)]


def _computed(call: Call, branch: ir.Graph) -> list[Tensor]:
    made = {value: call.constant(Tensor(value, call).array) for value in branch.initializers.values()}
    for node in branch:
        if node.domain or any(one.type == ir.AttributeType.GRAPH for one in node.attributes.values()):
            raise NotLowerable
        inputs = [made.get(value, Tensor(value, call)) if value else None for value in node.inputs]
        made |= zip(node.outputs, call.several(node.op_type, inputs, node.attributes, len(node.outputs)), strict=True)
    return [made.get(value, Tensor(value, call)) for value in branch.outputs]


PASS = GraphPass(
    fault="An `If` whose sides have the same shapes. Both are computed.",
    needed_by=EVERY_RUNTIME,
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
