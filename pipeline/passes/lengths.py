"""Reading the shape arithmetic of a graph: which numbers are fixed, and which are the length of a tensor's axis."""

from dataclasses import dataclass, replace

import numpy as np
import onnx_ir as ir

from paritygate.pipeline.passes.graphs import attribute, constant, constant_input, operand


@dataclass(frozen=True)
class Length:
    """The length of that axis of that tensor, plus a fixed number."""

    tensor: ir.Value
    axis: int
    plus: int = 0


def lengths_in(value: ir.Value | None) -> list[int | Length] | None:
    """The entries of an integer scalar or vector, if each is a constant or an axis's length. Otherwise None."""
    if (fixed := constant(value)) is not None:
        return fixed.ravel().tolist() if fixed.dtype.kind == "i" else None
    if not value or not (node := value.producer()) or value.dtype not in (ir.DataType.INT64, ir.DataType.INT32):
        return None
    if node.op_type == "Shape":
        if (shape := operand(node, 0).shape) is None:
            return None
        every = [one if isinstance(one, int) else Length(operand(node, 0), axis) for axis, one in enumerate(shape)]
        return every[attribute(node, "start") : attribute(node, "end")]
    if node.op_type == "Where" and _replaces_minus_one(node):
        given = lengths_in(node.inputs[2])
        return given and [1 if one == -1 else one for one in given]
    parts = [lengths_in(one) for one in node.inputs]
    return _computed(node, [one for one in parts if one]) if parts and all(parts) else None


def _computed(node: ir.Node, parts: list[list[int | Length]]) -> list[int | Length] | None:
    first, settings = parts[0], [constant_input(node, at) for at in range(1, len(parts))]
    if node.op_type in ("Unsqueeze", "Squeeze", "Reshape", "Cast", "Identity"):
        return first
    if node.op_type == "Concat":
        return [one for part in parts for one in part]
    if node.op_type in ("Add", "Sub") and len(first) == len(parts[1]) == 1:
        left, right = (first[0], parts[1][0])[:: -1 if node.op_type == "Add" and isinstance(first[0], int) else 1]
        if isinstance(left, Length) and isinstance(right, int):
            return [replace(left, plus=left.plus + (right if node.op_type == "Add" else -right))]
    if not settings or len(fixed := [one.ravel() for one in settings if one is not None]) < len(settings):
        return None
    if node.op_type == "Gather":
        return [first[at] for at in fixed[0]]
    if node.op_type == "Slice" and all(np.all(steps == 1) for steps in fixed[3:]):
        return first[fixed[0].item() : fixed[1].item()]
    return None


def _replaces_minus_one(node: ir.Node) -> bool:
    """Whether it is how TorchScript's exporter writes the -1 of `expand`."""
    test, ones = operand(node, 0).producer(), constant(node.inputs[1])
    if not test or test.op_type != "Equal" or test.inputs[0] is not node.inputs[2] or ones is None:
        return False
    return bool(np.all(ones == 1) and np.all(constant(test.inputs[1]) == -1))
