"""The nodes of a graph that draw random numbers, and feeding them from inputs instead."""

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from paritygate.pipeline.passes.graphs import Edit, attribute, clean, nodes, operand, scalar
from paritygate.schemas.ports import Port

_DRAWS = ("RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike")


def random_nodes(model: ir.Model) -> list[ir.Node]:
    return [node for node in model.graph.all_nodes() if node.op_type in (*_DRAWS, "Bernoulli", "Multinomial")]


def plain_draws(model: ir.Model) -> list[tuple[ir.Node, str]]:
    """The random nodes that an input can replace, each with its distribution: "normal" or "uniform"."""
    return [(node, "normal" if "Normal" in node.op_type else "uniform") for node in nodes(model, *_DRAWS)]


def feed_draws(model: ir.Model, ports: Sequence[Port], shapes: Sequence[tuple[int, ...]]) -> ir.Model:
    """Replaces each of `plain_draws` by a new input.

    `shapes` holds each draw's shape on one sample. Of an input that is larger than its draw, the first values are used.
    """
    for (node, kind), port, shape in zip(plain_draws(model), ports, shapes, strict=True):
        edit, value = Edit(node), ir.val(port.name, ir.DataType.FLOAT, ir.Shape(port.shape))
        model.graph.inputs.append(value)
        if tuple(port.shape) != shape:
            like, one = operand(node, 0) if node.inputs else edit.weight(np.zeros(shape, "f")), np.ones(1, np.int64)
            count = edit.add("Reshape", edit.add("Size", like), one)
            value = edit.add("Reshape", edit.add("Slice", value, one * 0, count, one), edit.add("Shape", like))
        start = attribute(node, "mean" if kind == "normal" else "low", 0.0)
        scale = attribute(node, "scale", 1.0) if kind == "normal" else attribute(node, "high", 1.0) - start
        edit.replace_with(edit.add("Add", edit.add("Mul", value, scalar(scale)), scalar(start)))
    return clean(model)
