"""Measuring how large a graph's tensors get on each sample, and how much work the sample is."""

from collections.abc import Iterable

import numpy as np
import onnx_ir as ir

from paritygate.pipeline._support.arrays import FP16_MAX, WINOGRAD_GROWTH, Array, finite_peak
from paritygate.pipeline.backends.onnx.work import work_per_value
from paritygate.pipeline.passes.graphs import attribute, constant, constant_input, leads_to_a_layer, may_use_winograd
from paritygate.pipeline.passes.node_names import ACTIVATIONS, MOVES
from paritygate.schemas.records import Ranges, SampleLoad

TAPS = "paritygate_ranges"
_NO_NEW_VALUES = MOVES | ACTIVATIONS | {"Concat", "Expand", "MaxPool", "AveragePool", "GlobalAveragePool", "Resize"}


class RangeScan:
    """Adds outputs to a graph: the least value, the greatest and the size of every tensor that it computes."""

    def __init__(self, model: ir.Model) -> None:
        self._graph, self._constants = model.graph, dict[str, float]()
        for node in self._graph:
            fixed = (array for array in map(constant, node.inputs) if array is not None and array.dtype == np.float32)
            bounds = node.op_type in ("Clip", "Min", "Max", "Identity")  # one that rounds to infinity still bounds
            if not bounds and (peak := max(map(finite_peak, fixed), default=0)) > FP16_MAX:
                self._constants[str(node.name)] = peak
        self._nodes = [
            node
            for node in self._graph
            if node.op_type not in _NO_NEW_VALUES and node.outputs[0].type == ir.TensorType(ir.DataType.FLOAT)
        ]
        winograd = list(filter(may_use_winograd, self._nodes))
        watched = [node.outputs[0] for node in self._nodes] + [node.inputs[0] for node in winograd]
        self._growth = np.array([WINOGRAD_GROWTH if node in winograd else 1 for node in self._nodes + winograd])
        self._extremes = [self._tap(kind, one, keepdims=0) for one in watched for kind in ("ReduceMin", "ReduceMax")]
        self._sizes = [self._tap("Size", node.outputs[0]) for node in self._nodes]
        self._rows = {node: self._tap("Shape", node.inputs[0]) for node in self._nodes if node.op_type == "MatMul"}
        picks = (node for node in self._graph if node.op_type == "TopK" and constant(node.inputs[1]) is not None)
        self._picks = {node: self._tap("Identity", node.inputs[0]) for node in list(picks) if leads_to_a_layer(node)}
        self._gaps: list[float] = []
        self._peaks: list[Array] = []  # by run, then by watched value
        self._work: list[float] = []

    def _tap(self, kind: str, value: ir.Value | None, **attributes: int) -> str:
        tap = ir.node(kind, [value], attributes, name=f"{TAPS}_{len(self._graph.outputs)}", graph=self._graph)
        tap.outputs[0].name = tap.name
        self._graph.outputs.append(tap.outputs[0])
        return str(tap.name)

    def add(self, values: dict[str, Array]) -> None:
        """Takes the outputs of one run."""
        extremes = np.nan_to_num([values[name] for name in self._extremes], posinf=0, neginf=0)  # fp16 has infinity too
        self._peaks.append(np.abs(extremes).reshape(-1, 2).max(1, initial=0).astype(float))
        self._gaps.append(min((_gap(node, values[name]) for node, name in self._picks.items()), default=1.0))
        if not self._work:
            self._costs = [work_per_value(node) for node in self._nodes]
        rows = [values[self._rows[node]][-1] if node in self._rows else 0 for node in self._nodes]
        self._work.append(float(np.dot([values[name] for name in self._sizes], np.add(self._costs, rows))))

    def ranges(self, indices: Iterable[int]) -> Ranges:
        """What the runs so far have shown. `indices` are their samples."""
        peaks = np.array(self._peaks)
        largest, varies = zip(self._nodes, peaks.max(0).tolist(), strict=False), peaks.min(0) < peaks.max(0)
        loudest = (peaks * self._growth)[:, varies].max(1, initial=0)
        never_zero = peaks[:, varies & (peaks.min(0) > 0)]
        quietest = (never_zero / never_zero.mean(0)).min(1, initial=1)
        by_run = zip(loudest, quietest, self._work, self._gaps, strict=True)
        loads = [SampleLoad(loudest=a, quietest=b, work=c, gap=d) for a, b, c, d in by_run]
        return Ranges(
            constants=self._constants,
            activations={str(node.name): peak for node, peak in largest if peak > FP16_MAX},
            samples=dict(zip(indices, loads, strict=False)),
        )


def _gap(node: ir.Node, scores: Array) -> float:
    """The gap between the last score that a top-k takes and the next, as a share of the largest score."""
    count = int(np.asarray(constant_input(node, 1)).item())
    ranked = np.sort(np.moveaxis(scores, attribute(node, "axis", -1), -1).astype(np.float64))
    edge = (ranked[..., ::-1] if attribute(node, "largest", 1) else ranked)[..., count - 1 : count + 1]
    with np.errstate(invalid="ignore"):
        return float(np.nan_to_num(np.abs(np.diff(edge)) / (finite_peak(ranked) or 1)).min(initial=1))
