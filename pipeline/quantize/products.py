"""The nodes of a graph that multiply by fixed weights, each seen as one matrix."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from paritygate.pipeline._support.arrays import Array
from paritygate.pipeline.backends.embeddings import is_worth_int8
from paritygate.pipeline.passes.decoding import is_expected_value
from paritygate.pipeline.passes.graphs import attribute, computed_from_inputs, constant, constant_input, nodes, operand


@dataclass(frozen=True)
class Product:
    """A Conv, Gemm or MatMul with constant weights, as the matrix `rows` of outputs × inputs.

    A convolution's inputs are its group's channels, each with all the taps of the kernel.
    """

    node: ir.Node
    rows: Array
    kernel: tuple[int, ...] = ()
    groups: int = 1

    @property
    def name(self) -> str:
        return str(self.node.name)

    @property
    def source(self) -> tuple[str, int]:
        """The name of its input, and that input's axis of channels."""
        return str(operand(self.node, 0).name), 1 if self.kernel else -1

    @property
    def taps(self) -> int:
        return math.prod(self.kernel)

    @property
    def is_depthwise(self) -> bool:
        return self.groups > 1 and self.rows.shape[1] == self.taps

    @property
    def is_padded(self) -> bool:
        return any(attribute(self.node, "pads", ())) or (
            self.taps > 1 and "SAME" in attribute(self.node, "auto_pad", "")
        )

    @property
    def is_pointwise(self) -> bool:
        """Whether it is a matrix product, or a convolution that is one on each pixel."""
        return self.taps == self.groups == 1 and not self.is_padded and set(attribute(self.node, "strides", [1])) == {1}

    @property
    def next_bias(self) -> tuple[ir.Value, Array | None]:
        """The layer's last value, with the bias if that is in an Add after a MatMul."""
        last = self.node.outputs[0]
        users = last.consumers()
        if self.node.op_type == "MatMul" and [one.op_type for one in users] == ["Add"] and not last.is_graph_output():
            for bias in map(constant, users[0].inputs):
                if bias is not None and bias.shape == self.rows.shape[:1]:
                    return users[0].outputs[0], bias
        return last, None

    def by_group(self, rows: Array | None = None) -> Array:
        """The weights, or other `rows` of their shape, as groups × outputs × inputs."""
        return (self.rows if rows is None else rows).reshape(self.groups, -1, self.rows.shape[1])

    def by_column(self, by_channel: Array) -> Array:
        """Repeats a value for each input channel over its taps, as groups × 1 × inputs."""
        return np.repeat(by_channel, self.taps).reshape(self.groups, 1, -1)

    def patches(self, values: Array, count: int, random: np.random.Generator) -> Array:
        """Up to `count` random patches of one input, as patches × (channels × taps)."""
        if not self.kernel:
            rows = values.reshape(-1, values.shape[-1])
            return rows[random.permutation(len(rows))[:count]]
        sides = values.shape[2:]
        batch, *centres = np.unravel_index(
            random.permutation(len(values) * math.prod(sides))[:count], (len(values), *sides)
        )
        offsets = np.indices(self.kernel).reshape(len(self.kernel), -1) - np.array(self.kernel)[:, None] // 2
        offsets *= np.array(attribute(self.node, "dilations", [1] * len(sides)))[:, None]
        places = [centre[:, None] + offset for centre, offset in zip(centres, offsets, strict=True)]
        inside = [place.clip(0, side - 1) for place, side in zip(places, sides, strict=True)]
        taken = np.moveaxis(values, 1, -1)[(batch[:, None], *inside)]  # places × taps × channels
        if self.is_padded:
            taken = taken * np.all(np.equal(places, inside), 0)[..., None]
        return taken.transpose(0, 2, 1).reshape(len(taken), -1)


def find_products(model: ir.Model) -> Iterator[Product]:
    """The graph's products in order: those with float weights, and an input that is not constant."""
    varying = computed_from_inputs(model)
    for node in nodes(model, "Conv", "Gemm", "MatMul"):
        weights = constant_input(node, 1)
        if weights is None or weights.dtype != np.float32 or node.inputs[0] not in varying or not weights.size:
            continue
        if is_expected_value(node):  # int8 would move every box, and save a few bytes
            continue
        if node.op_type == "Conv":
            yield Product(node, weights.reshape(len(weights), -1), weights.shape[2:], attribute(node, "group", 1))
        elif weights.ndim == 2 and not attribute(node, "transA", 0) and attribute(node, "alpha", 1.0) == 1:
            yield Product(node, weights if attribute(node, "transB", 0) else weights.T)


def find_tables(model: ir.Model) -> Iterator[tuple[ir.Node, Array]]:
    """Each look-up of rows in a fixed table that is large enough to be worth int8, with that table."""
    varying = computed_from_inputs(model)
    for node in nodes(model, "Gather"):
        table = constant_input(node, 0)
        if table is not None and node.inputs[1] in varying and not attribute(node, "axis", 0) and is_worth_int8(table):
            yield node, table
