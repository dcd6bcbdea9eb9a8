"""Every integer and boolean of a graph, computed in float: a boolean as 0 or 1.

What is left of other types is token ids on their way to an embedding, and a cast in front of each lookup.
"""

import numpy as np
import onnx_ir as ir

from paritygate.pipeline.passes.base import Example, GraphPass, assume, integers, weights
from paritygate.pipeline.passes.float_logic import NO_HIDDEN_NAN, NO_TWO_INFINITIES, compared, lowered_where
from paritygate.pipeline.passes.folding import infer
from paritygate.pipeline.passes.graphs import WHOLE, clean, constant, nodes, scalar
from paritygate.pipeline.passes.tensors import BOOL, FLOAT, INT64, Call, NotLowerable, Tensor

EXACT = "The integers that the model computes are below 2^24, and fit their types."
_VIEWS = {"Reshape", "Squeeze", "Unsqueeze", "Flatten", "Identity"}
_ON_THE_FIRST = _VIEWS | {"Expand", "Transpose", "Slice", "ReduceSum", "ReduceMax", "ReduceMin", "Abs", "Neg", "Relu"}
_ON_ALL = {"Add": "Add", "Sub": "Sub", "Mul": "Mul", "Min": "Min", "Max": "Max", "And": "Mul", "Or": "Max"}
_ON_ALL |= {"Concat": "Concat", "MatMul": "MatMul"}
_COMPARISONS = {"Equal", "Greater", "Less", "GreaterOrEqual", "LessOrEqual"}


def _repair(model: ir.Model) -> bool:
    twins = _Floats(model)
    for node in list(model.graph):
        twins.visit(node)
    return twins.finish()


def _is_integer(value: ir.Value) -> bool:
    return value.dtype is not None and (value.dtype.is_integer() or value.dtype == BOOL)


class _Floats:
    """Makes a float version of each integer and boolean value. A node that it does not know keeps the original."""

    def __init__(self, model: ir.Model) -> None:
        self._model, self._changed = model, False
        self._twins: dict[ir.Value, ir.Value] = {}
        self._ids: set[ir.Value] = set()
        for value in [one for one in model.graph.inputs if _is_integer(one) and one.uses()]:
            call = Call(model.graph[0])
            if rows := self._embedded_rows(value):  # an embedding is the only way from an integer to a float
                table = call.constant(np.arange(rows, dtype=np.float32)[:, None])
                self._twins[value] = table.apply("Gather", given := Tensor(value, call)).reshape(*given.shape).value
            else:
                self._twins[value] = call.op("Cast", Tensor(value, call), to=FLOAT.value).value

    def _embedded_rows(self, value: ir.Value) -> int:
        """The length of the largest table that these integers look up as they are."""
        self._ids.add(value)
        rows = [0]
        for node, position in value.uses():
            if node.op_type in _VIEWS or (
                node.op_type == "Cast" and node.outputs[0].dtype in (INT64, ir.DataType.INT32)
            ):
                rows.append(self._embedded_rows(node.outputs[0]))
            elif position == 1 and _is_embedding(node):
                rows.append(Call(node)[0].shape[0])
        return max(rows)

    def _float_version(self, tensor: Tensor) -> Tensor:
        return Tensor(self._twins[tensor.value], tensor.call) if tensor.value in self._twins else tensor.cast(FLOAT)

    def visit(self, node: ir.Node) -> None:
        call, typed = Call(node), [one for one in (*node.inputs, *node.outputs) if one and constant(one) is None]
        is_new = any(value in self._twins.values() for value in node.outputs)
        if is_new or (node.op_type != "Where" and all(one.dtype == FLOAT for one in typed)):
            return
        try:
            result = self._in_float(call)
        except NotLowerable:
            result = None
        if result is None:
            return
        if any(_is_integer(one) and one.dtype != BOOL for one in typed):
            assume(node, EXACT)
            for made in call.edit.made:
                made.doc_string = WHOLE
        if node.outputs[0].dtype == FLOAT:
            call.replace_with([result])
        else:
            self._twins[node.outputs[0]] = result.value
        self._changed = True

    def _in_float(self, call: Call) -> Tensor | None:
        node, kind, twin = call.node, call.node.op_type, self._float_version
        if kind == "Cast":
            return _cast(twin(call[0]), call[0].dtype, call.result.dtype)
        if kind == "Gather":
            if _is_embedding(node) and call[1].value in self._ids and call[0].dtype == FLOAT:
                return None
            indices = call[1] if call[1].is_fixed else twin(call[1]).cast(INT64)
            return twin(call[0]).apply(kind, indices, **node.attributes)
        if kind == "Where":
            condition, *sides = map(twin, call.operands)
            if _is_integer(node.outputs[0]):
                return sides[1] + condition * (sides[0] - sides[1])
            if call.result.dtype == FLOAT:
                return _with_shapes(lowered_where(condition.value, node, call.edit), call)
        if kind in _COMPARISONS:
            return _with_shapes(compared(node, twin(call[0]).value, twin(call[1]).value, call.edit), call)
        if kind in _ON_THE_FIRST:
            return twin(call[0]).apply(
                kind, *(call.optional(at) for at in range(1, len(node.inputs))), **node.attributes
            )
        if kind in _ON_ALL:
            return call.op(_ON_ALL[kind], *map(twin, call.operands), **node.attributes)
        if kind == "Not":
            return 1 - twin(call[0])
        if kind == "Div" and _is_integer(node.outputs[0]):  # half is added since a runtime's division may be a bit off
            dividend, divisor = map(twin, call.operands)
            return ((abs(dividend) + 0.5) / abs(divisor)).apply("Floor") * (dividend * divisor).apply("Clip", -1, 1)
        if all(one.dtype == ir.DataType.DOUBLE or one.is_fixed for one in (*call.operands, call.result)):
            given = [twin(one) if one.dtype == ir.DataType.DOUBLE else one for one in call.operands]
            return call.op(kind, *given, **node.attributes)
        return None

    def finish(self) -> bool:
        """Makes the outputs float, and also each input of which only the float version is read."""
        graph = self._model.graph
        for position, output in enumerate(graph.outputs):
            if output.dtype != FLOAT and (output in self._twins or constant(output) is not None):
                twin = Call(graph[-1]).edit.add("Identity", self._float_version(Tensor(output, Call(graph[-1]))).value)
                twin.name, output.name = output.name, f"{output.name}_replaced"
                twin.dtype, twin.shape, graph.outputs[position], self._changed = FLOAT, output.shape, twin, True
        clean(self._model)
        for value in graph.inputs:
            readers = value.consumers()
            if [node.op_type for node in readers] == ["Cast"] and readers[0].outputs[0].dtype == FLOAT:
                value.dtype, cast = FLOAT, Call(readers[0])
                cast.replace_with([Tensor(value, cast)])
        return self._changed


def _is_embedding(node: ir.Node) -> bool:
    return node.op_type == "Gather" and Call(node)[0].is_fixed and Call(node).setting("axis", 0) == 0


def _cast(values: Tensor, old: ir.DataType, new: ir.DataType) -> Tensor | None:
    if new == BOOL != old:
        return abs(values).apply("Clip", 0, 1).apply("Ceil")
    if new.is_integer() and old.is_floating_point():
        return values.apply("Relu").apply("Floor") - (-values).apply("Relu").apply("Floor")
    return values if new.is_integer() or new in (FLOAT, BOOL, ir.DataType.DOUBLE) else None


def _with_shapes(value: ir.Value, call: Call) -> Tensor:
    """Infers the shapes that `Edit.add` leaves out, and returns the value."""
    for node in call.edit.made:
        infer(node)
    return Tensor(value, call)


PASS = GraphPass(
    summary="Integers and booleans, as floats. So are the outputs, and the inputs other than token ids.",
    trigger=lambda model: (
        any(nodes(model, "Where"))
        or any(
            one.dtype != FLOAT
            for one in (*model.graph.inputs, *(value for node in model.graph for value in node.outputs))
        )
    ),
    edit=_repair,
    examples=[
        Example(
            """(int64[2,4] n, float[2,4] x) => (int64[2,4] y, bool[2,4] z) {
                t = Tanh(x) wide = Mul(t, nine) whole = Cast<to=7>(wide) sum = Add(whole, n) y = Div(sum, by)
                z = Less(y, n)
            }""",
            {"nine": scalar(9), "by": integers(3, -2, 1, 7)},
            opset=18,
        ),
        Example(
            """(int64[2,3] ids) => (float[2,3,2] y, float[2,3,2] z) {
                y = Gather(table, ids) next = Sub(ids, one) z = Gather(table, next)
            }""",
            {"table": weights(5, 2), "one": np.array(1, np.int64)},
            opset=18,
            integers=range(5),
        ),
    ],
    conditions=[EXACT, NO_HIDDEN_NAN, NO_TWO_INFINITIES],
)
