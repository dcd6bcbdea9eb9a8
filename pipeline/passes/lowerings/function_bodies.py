"""Operators that the ONNX standard itself defines through others are replaced by those definitions."""

from collections.abc import Iterable, Mapping
from typing import Any

import onnx
import onnx_ir as ir

from paritygate.pipeline.passes.base import Example, GraphPass, weights
from paritygate.pipeline.passes.tensors import Call, NotLowerable, Tensor, lower

# Every runtime has the first few. The bodies of the others overflow, or compute in double, so other passes write them.
_KEPT = {"Relu", "LeakyRelu", "HardSigmoid", "Clip", "Softmax", "Range", "GreaterOrEqual", "LessOrEqual"}
_KEPT |= {
    "Gemm",
    "Softplus",
    "LayerNormalization",
    "GroupNormalization",
    "ReduceLogSumExp",
    "LogCumSumExp",
    "Bernoulli",
}
_DEFINED = {
    schema.name
    for schema in onnx.defs.get_all_schemas()
    if not schema.domain and (schema.has_function or schema.has_context_dependent_function)  # type: ignore[attr-defined]
} - _KEPT


def _repair(model: ir.Model) -> bool:
    changed = False
    while lower(model, dict.fromkeys(_DEFINED, _by_definition)):  # a body may call another function
        changed = True
    return changed


def _by_definition(call: Call) -> list[Tensor] | Tensor:
    node = call.node
    if node.op_type == "CastLike":
        return call[0].cast(call[1].dtype)
    assert node.graph is not None
    schema = onnx.defs.get_schema(node.op_type, opset := node.graph.opset_imports[""])
    body = _body(node, schema, opset)
    defaults = [one.default_value for one in schema.attributes.values() if one.default_value.name]
    given = {one.name: ir.serde.deserialize_attribute(one) for one in defaults} | dict(node.attributes)
    made = {name: call.optional(position) for position, name in enumerate(body.input)}
    _add_steps(call, body.node, made, given)
    return [made.get(name) or call[0] for name in body.output[: len(node.outputs)]]


def _add_steps(
    call: Call, steps: Iterable[onnx.NodeProto], made: dict[str, Tensor | None], given: Mapping[str, ir.Attr]
) -> None:
    """`made` holds the body's tensors by name, and `given` the attributes that its steps may refer to."""
    for step in steps:
        inputs = [made.get(name) for name in step.input]
        branches = {one.name: one.g for one in step.attribute if one.g.node}
        if step.op_type == "If" and inputs[0]:
            branch = branches["then_branch" if inputs[0].array.item() else "else_branch"]
            _add_steps(call, branch.node, made, given)
            made |= {name: made[one.name] for name, one in zip(step.output, branch.output, strict=True)}
        elif branches:
            raise NotLowerable
        elif step.op_type == "CastLike" and inputs[0] and inputs[1]:  # at once, so that constants stay constants
            made[step.output[0]] = inputs[0].cast(inputs[1].dtype)
        else:
            settings = {
                one.name: given[one.ref_attr_name].value if one.ref_attr_name else ir.serde.deserialize_attribute(one)
                for one in step.attribute
                if not one.ref_attr_name or one.ref_attr_name in given
            }
            made |= zip(
                step.output, call.op_with_outputs(step.op_type, inputs, settings, len(step.output)), strict=True
            )


def _body(node: ir.Node, schema: Any, opset: int) -> onnx.FunctionProto:
    is_plain = schema.has_function
    versions = schema.function_opset_versions if is_plain else schema.context_dependent_function_opset_versions
    if not (usable := [version for version in versions if version <= opset]):
        raise NotLowerable
    if is_plain:
        text = schema.get_function_with_opset_version(max(usable))
    else:
        types = [ir.serde.serialize_value(value).type if value else onnx.TypeProto() for value in node.inputs]
        text = schema.get_context_dependent_function_with_opset_version(
            max(usable), ir.serde.serialize_node(node).SerializeToString(), [one.SerializeToString() for one in types]
        )
    if not (body := onnx.FunctionProto.FromString(text)).node:
        raise NotLowerable
    return body


PASS = GraphPass(
    summary="Any operator that ONNX defines through others, such as `RotaryEmbedding`, `Attention` or `AffineGrid`.",
    trigger=_DEFINED,
    edit=_repair,
    examples=[
        Example("(float[1,8] x) => (float[1,8] y) { y = Celu<alpha=2.0>(x) }", opset=18),
        Example("(float[1,8] x) => (float[1,8] y) { y = Shrink<lambd=0.3>(x) }", opset=18),
        Example(
            "(float[1,2,3,4] x) => (float[1,2,3,4] y) { t = Tanh(x) y = RotaryEmbedding(t, cos, sin) }",
            {"cos": weights(1, 3, 2), "sin": weights(1, 3, 2) / 2},
            opset=23,
        ),
    ],
)
