"""Finding values beyond fp16's range, which a desktop CPU computes without complaint and a phone does not."""

import numpy as np
import onnx_ir as ir

from paritygate.pipeline._support.arrays import FP16_MAX, Array
from paritygate.pipeline.passes.graphs import constant
from paritygate.pipeline.passes.node_names import ACTIVATIONS, MOVES

TAPS = "paritygate_ranges"
_NO_NEW_VALUES = MOVES | ACTIVATIONS | {"Concat", "Expand", "MaxPool", "AveragePool", "GlobalAveragePool", "Resize"}


class RangeScan:
    """Adds outputs to a graph: the least and the greatest value of every tensor that it computes."""

    def __init__(self, model: ir.Model) -> None:
        graph, self._constants = model.graph, dict[str, float]()
        for node in graph:
            fixed = (array for array in map(constant, node.inputs) if array is not None and array.dtype == np.float32)
            # A bound that rounds to infinity still bounds.
            if (
                node.op_type not in ("Clip", "Min", "Max", "Identity")
                and (peak := max(map(_peak, fixed), default=0)) > FP16_MAX
            ):
                self._constants[str(node.name)] = peak
        tapped = [
            node for node in graph if node.op_type not in _NO_NEW_VALUES and node.outputs[0].dtype == ir.DataType.FLOAT
        ]
        self._names, self._peaks, self.outputs = [str(node.name) for node in tapped], np.zeros(len(tapped)), []
        for position, node in enumerate(tapped):
            for kind in "ReduceMin", "ReduceMax":
                tap = ir.node(kind, node.outputs[:1], {"keepdims": 0}, name=f"{TAPS}_{position}_{kind}", graph=graph)
                tap.outputs[0].name = tap.name
                graph.outputs.append(tap.outputs[0])
                self.outputs.append(str(tap.name))

    def add(self, values: dict[str, Array]) -> None:
        extremes = np.nan_to_num([values[name] for name in self.outputs], posinf=0, neginf=0)  # fp16 has infinity too
        self._peaks = np.maximum(self._peaks, np.abs(extremes).reshape(-1, 2).max(1, initial=0))

    def beyond(self) -> dict[str, dict[str, float]]:
        computed = {name: float(peak) for name, peak in zip(self._names, self._peaks, strict=True) if peak > FP16_MAX}
        return {"constants": self._constants, "activations": computed}


def _peak(values: Array) -> float:
    peak = max(float(values.max(initial=0)), -float(values.min(initial=0)))
    return peak if np.isfinite(peak) else float(np.abs(values[np.isfinite(values)]).max(initial=0))
