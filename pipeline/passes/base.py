"""The interface of a graph pass."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import onnx
import onnx_ir as ir

from paritygate.pipeline._support.arrays import Array
from paritygate.pipeline.passes.graphs import (
    LAYOUT_KEY,
    SAMPLES_KEY,
    Replacement,
    clean,
    infer_shapes,
    nodes,
    rewrite,
    static_shape,
)
from paritygate.schemas.records import Edited

_ASSUMED, _EDITED = "conditions", "edited"  # in a graph's `meta`


@dataclass(frozen=True)
class Example:
    """A tiny graph that a pass changes, in ONNX's text syntax. The shared test runs it on awkward values."""

    graph: str
    constants: Mapping[str, Array] = field(default_factory=dict)
    opset: int = 17
    integers: range = range(-3, 4)  # what its integer inputs may hold
    infinities: Sequence[float] = (np.inf, -np.inf)  # fewer only where the pass states a condition for this graph
    channels_last: bool = False  # its inputs are NHWC images
    in_fp16: bool = False  # its values are to fit into fp16, on normally distributed samples

    def model(self) -> ir.Model:
        head = f'<ir_version: 9, opset_import: ["": {self.opset}]>'
        proto = onnx.parser.parse_model(f"{head} example {self.graph}")
        used = {name for node in proto.graph.node for name in node.input} & self.constants.keys()
        proto.graph.initializer.extend(
            onnx.numpy_helper.from_array(self.constants[name], name) for name in sorted(used)
        )
        model = ir.from_proto(proto)
        for number, node in enumerate(model.graph):
            node.name = f"{node.op_type}_{number}"
        for value in model.graph.inputs:
            value.meta[LAYOUT_KEY] = "nhwc" if self.channels_last else None
        if self.in_fp16:
            shapes = {value.name: static_shape(value) or [] for value in model.graph.inputs}
            draw = np.random.default_rng(0).standard_normal
            model.graph.meta[SAMPLES_KEY] = [{name: draw(one, "f") for name, one in shapes.items()} for _ in range(16)]
        return infer_shapes(model)


@dataclass(frozen=True)
class GraphPass:
    """An edit that writes part of a graph in other operators. Each backend lists the passes that it needs.

    It must keep the graph's meaning for any input, and not only for the samples. Where the given graph computes NaN,
    the new one may compute anything. An edit that needs more of the data calls `assume` with one of its `conditions`.
    """

    summary: str  # what it does, in a sentence or two for the docs
    trigger: Collection[str] | Callable[[ir.Model], bool]  # operators, or a quick test, without which it does nothing
    edit: Callable[[ir.Model], bool]  # changes the model in place, and returns whether it did
    examples: Sequence[Example]
    conditions: Sequence[str] = ()

    def may_apply(self, model: ir.Model) -> bool:
        return self.trigger(model) if callable(self.trigger) else any(nodes(model, *self.trigger))

    def apply(self, model: ir.Model) -> bool:
        """Makes the edit if it applies, and leaves the graph sorted, named and with its shapes inferred."""
        if changed := self.may_apply(model) and self.edit(model):
            clean(model)
        return changed


def node_pass(
    summary: str,
    operators: Sequence[str],
    replacement: Replacement,
    examples: Sequence[Example],
    conditions: Sequence[str] = (),
) -> GraphPass:
    """The pass that offers each node of those operators to `replacement`, as `rewrite` does."""
    return GraphPass(summary, operators, lambda model: rewrite(model, operators, replacement), examples, conditions)


def is_to_fit_fp16(model: ir.Model) -> bool:
    """The trigger of the passes that are made only once fp16 has been seen to break the model."""
    return SAMPLES_KEY in model.graph.meta


def assume(node: ir.Node, condition: str) -> None:
    """Notes that the edit of this node holds only under the condition, which the release then states."""
    assert node.graph is not None
    node.graph.meta.setdefault(_ASSUMED, {})[condition] = None


def assumed(model: ir.Model) -> list[str]:
    """The conditions that the edits of this model have noted."""
    return list(model.graph.meta.get(_ASSUMED, ()))


def apply_noting(name: str, graph_pass: GraphPass, model: ir.Model) -> bool:
    """Applies the pass, and notes for `edited` which nodes it has added and removed."""
    before = {str(node.name) for node in model.graph}
    if changed := graph_pass.apply(model):
        after = {str(node.name) for node in model.graph}
        edited(model)[name] = Edited(added=sorted(after - before), removed=sorted(before - after))
    return changed


def edited(model: ir.Model) -> dict[str, Edited]:
    """What each pass has done to this model."""
    return model.graph.meta.setdefault(_EDITED, {})


def floats(*values: float) -> Array:
    return np.array(values, np.float32)


def integers(*values: int) -> Array:
    return np.array(values, np.int64)


def weights(*shape: int) -> Array:
    """Seeded values for an example."""
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)
