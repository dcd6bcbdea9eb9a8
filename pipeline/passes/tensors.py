"""Writing a lowering as ordinary arithmetic: `x * 2 + 1` adds two nodes in the place of the one that is lowered."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import onnx_ir as ir

from paritygate.pipeline._support.arrays import Array
from paritygate.pipeline.passes.folding import fold_node
from paritygate.pipeline.passes.graphs import Edit, attribute, constant, nodes, static_shape

FLOAT, INT64, BOOL = ir.DataType.FLOAT, ir.DataType.INT64, ir.DataType.BOOL
Operand: TypeAlias = "Tensor | Array | float | None"  # a plain number takes the type of the other operand
Lowering: TypeAlias = "Callable[[Call], Tensor | Sequence[Tensor] | None]"  # None leaves the node as it is


class NotLowerable(Exception):
    """The node needs a shape or a value that is not fixed, or is past a stated limit. It is left as it is."""


def lower(model: ir.Model, lowerings: Mapping[str, Lowering]) -> bool:
    """Replaces each node of those operators by what its lowering returns. It returns whether any was replaced."""
    changed = False
    for node in nodes(model, *lowerings):
        call = Call(node)
        try:
            result = lowerings[node.op_type](call)
        except NotLowerable:
            continue
        if result is not None:
            call.replace_with([result] if isinstance(result, Tensor) else result)
            changed = True
    return changed


class Call:
    """A node that is being lowered: its operands and attributes, and the means to add nodes in its place."""

    def __init__(self, node: ir.Node, edit: Edit | None = None) -> None:
        self.node, self.edit = node, edit or Edit(node)

    def __getitem__(self, position: int) -> "Tensor":
        if (tensor := self.optional(position)) is None:
            raise IndexError(position)
        return tensor

    def optional(self, position: int) -> "Tensor | None":
        value = self.node.inputs[position] if position < len(self.node.inputs) else None
        return None if value is None else Tensor(value, self)

    @property
    def operands(self) -> "list[Tensor]":
        return [Tensor(value, self) for value in self.node.inputs if value]

    @property
    def result(self) -> "Tensor":
        """The node's own first output, for its shape and type."""
        return Tensor(self.node.outputs[0], self)

    def setting(self, name: str, default: Any = None) -> Any:
        return attribute(self.node, name, default)

    def is_used(self, position: int) -> bool:
        """Whether anything reads that output."""
        return any(one.uses() or one.is_graph_output() for one in self.node.outputs[position : position + 1])

    def constant(self, array: Array) -> "Tensor":
        return Tensor(self.edit.weight(np.array(array, order="C")), self)

    def op(self, op_type: str, *inputs: Operand, **attributes: Any) -> "Tensor":
        return self.op_with_outputs(op_type, inputs, attributes, 1)[0]

    def op_with_outputs(
        self, op_type: str, inputs: Sequence[Operand], attributes: Mapping[str, Any], count: int
    ) -> "list[Tensor]":
        """Adds a node with `count` outputs, and returns them. A node of constants is folded at once."""
        if op_type == "Concat":
            inputs = [one for one in inputs if not (isinstance(one, Tensor) and one.is_empty)] or inputs
        data = inputs[1:] if op_type == "Where" else inputs
        dtype = next((one.dtype.numpy() for one in data if isinstance(one, Tensor)), np.float32)
        values = [
            one.value if isinstance(one, Tensor) else np.array(one, dtype) if isinstance(one, int | float) else one
            for one in inputs
        ]
        node = self.edit.add_node(op_type, values, attributes, count)
        return [Tensor(value, self) for value in fold_node(node, self.edit) or node.outputs]

    def join(self, pieces: "Sequence[Tensor]", axis: int) -> "Tensor":
        return pieces[0] if len(pieces) == 1 else self.op("Concat", *pieces, axis=axis % pieces[0].rank)

    def replace_with(self, results: "Sequence[Tensor]") -> None:
        if any(self.is_used(position) for position in range(len(results), len(self.node.outputs))):
            raise ValueError(f"an output of {self.node.op_type} was not lowered")
        for old, new in zip(self.node.outputs, results, strict=False):
            is_taken = old.is_graph_output() and (new.value.is_graph_output() or new.value in self.node.inputs)
            self.edit.redirect(old, self.edit.add("Identity", new.value) if is_taken else new.value)
        assert self.node.graph is not None
        self.node.graph.remove(self.node, safe=True)


def _binary(op_type: str, reflected: bool = False) -> "Callable[[Tensor, Operand], Tensor]":
    return lambda self, other: self.call.op(op_type, *((other, self) if reflected else (self, other)))


class Tensor:
    """A value of the graph, with numpy's syntax for the operators that lowerings use most."""

    __array_ufunc__ = None  # so that `array * tensor` comes here

    def __init__(self, value: ir.Value, call: Call) -> None:
        self.value, self.call = value, call

    __add__, __sub__, __mul__, __truediv__ = _binary("Add"), _binary("Sub"), _binary("Mul"), _binary("Div")
    __radd__, __rsub__, __rmul__ = _binary("Add", True), _binary("Sub", True), _binary("Mul", True)
    __rtruediv__, __matmul__ = _binary("Div", True), _binary("MatMul")
    __gt__, __lt__, equals = _binary("Greater"), _binary("Greater", True), _binary("Equal")

    def __neg__(self) -> "Tensor":
        return self.apply("Neg")

    def __abs__(self) -> "Tensor":
        return self.apply("Abs")

    @property
    def shape(self) -> list[int]:
        shape = list(self.array.shape) if self.is_fixed else static_shape(self.value)
        if shape is None or (0 in shape and not self.is_fixed):
            raise NotLowerable
        return shape

    @property
    def rank(self) -> int:
        return len(self.shape if self.value.shape is None else self.value.shape)

    @property
    def dtype(self) -> ir.DataType:
        return self.value.dtype or ir.DataType.from_numpy(self.array.dtype)

    @property
    def is_fixed(self) -> bool:
        return constant(self.value) is not None

    @property
    def is_empty(self) -> bool:
        return 0 in (self.value.shape or ())

    @property
    def array(self) -> Array:
        if (array := constant(self.value)) is None:
            raise NotLowerable
        return array

    def apply(self, op_type: str, *others: Operand, **attributes: Any) -> "Tensor":
        return self.call.op(op_type, self, *others, **attributes)

    def cast(self, dtype: ir.DataType) -> "Tensor":
        return self if dtype == self.dtype else self.apply("Cast", to=dtype.value)

    def reshape(self, *shape: int) -> "Tensor":
        return self if list(shape) == self.shape else self.apply("Reshape", np.array(shape, np.int64))

    def expand(self, *shape: int) -> "Tensor":
        return self if list(shape) == self.shape else self.apply("Expand", np.array(shape, np.int64))

    def transpose(self, *order: int) -> "Tensor":
        long = [axis for axis in order if self.shape[axis] > 1]
        if long == sorted(long):
            return self.reshape(*(self.shape[axis] for axis in order))
        return self.apply("Transpose", perm=list(order))

    def move(self, axis: int, to: int) -> "Tensor":
        order = [other for other in range(self.rank) if other != axis % self.rank]
        order.insert(to % self.rank, axis % self.rank)
        return self.transpose(*order)

    def slice(self, axis: int, start: int, end: int) -> "Tensor":
        if (start, end) == (0, self.shape[axis]):
            return self
        return self.apply("Slice", *(np.array([one], np.int64) for one in (start, end, axis % self.rank, 1)))

    def take(self, indices: "Tensor | Array", axis: int) -> "Tensor":
        """As numpy's `take`. Fixed indices that follow each other become a slice."""
        shape, axis = self.shape, axis % self.rank
        if isinstance(indices, Tensor) and not indices.is_fixed:
            taken = self.apply("Gather", indices.reshape(-1), axis=axis)
        else:
            flat = (indices.array if isinstance(indices, Tensor) else indices).ravel().astype(np.int64) % shape[axis]
            is_run = (np.diff(flat) == 1).all()
            taken = self.slice(axis, flat[0], flat[-1] + 1) if is_run else self.apply("Gather", flat, axis=axis)
        return taken.reshape(*shape[:axis], *indices.shape, *shape[axis + 1 :])

    def reduce(self, kind: str, *axes: int, keep: bool = True) -> "Tensor":
        """`kind` is Sum, Mean, Max, Min or Prod. With no axis, it is the tensor itself."""
        listed = np.array(sorted(axis % self.rank for axis in axes), np.int64)
        return self.apply(f"Reduce{kind}", listed, keepdims=int(keep)) if axes else self

    def pad(self, axis: int, before: int, after: int, value: float = 0) -> "Tensor":
        """Joins blocks of that value to both ends, or for a negative width cuts some off."""
        kept = self.slice(axis, max(-before, 0), self.shape[axis] - max(-after, 0))

        def block(width: int) -> list[Tensor]:
            shape = [width if other == axis % self.rank else length for other, length in enumerate(self.shape)]
            return [self.call.constant(np.full(shape, value, self.dtype.numpy()))] if width > 0 else []

        return self.call.join([*block(before), kept, *block(after)], axis)

    def along(self, axis: int, matrix: Array) -> "Tensor":
        """The product with an old length × new length matrix along one axis."""
        moved = self.move(axis, -1)
        product = moved.reshape(-1, len(matrix)) @ matrix.astype(np.float32)
        return product.reshape(*moved.shape[:-1], -1).move(-1, axis)

    def choose(self, if_true: Operand, if_false: Operand) -> "Tensor":
        return self.apply("Where", if_true, if_false)


def arange_along(length: int, axis: int, rank: int, dtype: Any = np.int64) -> Array:
    """`arange(length)`, shaped to lie along one axis of an array of that rank."""
    return np.arange(length, dtype=dtype).reshape([-1 if other == axis % rank else 1 for other in range(rank)])
