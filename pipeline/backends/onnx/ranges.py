"""Finding values beyond fp16's range, which a desktop CPU computes without complaint and a phone does not."""

import numpy as np
import onnx

from paritygate.pipeline.arrays import FP16_MAX, Array
from paritygate.pipeline.node_names import ACTIVATIONS, MOVES

TAPS = "paritygate_ranges"
_NO_NEW_VALUES = MOVES | ACTIVATIONS | {"Concat", "Expand", "MaxPool", "AveragePool", "GlobalAveragePool", "Resize"}


class RangeScan:
    """Adds one output to the graph: the least and greatest value of every computed tensor."""

    def __init__(self, model: onnx.ModelProto) -> None:
        graph = model.graph
        floats = {one.name for one in [*graph.value_info, *graph.output] if one.type.tensor_type.elem_type == 1}
        weights = {weight.name: weight for weight in graph.initializer}
        weights |= {n.output[0]: n.attribute[0].t for n in graph.node if n.op_type == "Constant" and n.attribute[0].t}
        peaks = {name: _peak(onnx.numpy_helper.to_array(one)) for name, one in weights.items() if one.data_type == 1}
        self._constants = {
            node.name: peak
            for node in graph.node
            if node.op_type not in ("Clip", "Min", "Max")  # a bound that rounds to infinity still bounds
            and (peak := max((peaks.get(name, 0.0) for name in node.input), default=0.0)) > FP16_MAX
        }
        tapped = [node for node in graph.node if node.op_type not in _NO_NEW_VALUES and node.output[0] in floats]
        self._names, self._peaks = [node.name for node in tapped], np.zeros(len(tapped))
        taps = [
            onnx.helper.make_node(kind, node.output[:1], [f"{TAPS}_{position}_{kind}"], keepdims=0)
            for position, node in enumerate(tapped)
            for kind in ("ReduceMin", "ReduceMax")
        ]
        self.outputs = [tap.output[0] for tap in taps]
        graph.node.extend(taps)
        graph.output.extend(onnx.ValueInfoProto(name=name) for name in self.outputs)

    def add(self, values: dict[str, Array]) -> None:
        extremes = np.nan_to_num([values[name] for name in self.outputs], posinf=0, neginf=0)  # fp16 has infinity too
        self._peaks = np.maximum(self._peaks, np.abs(extremes).reshape(-1, 2).max(1, initial=0))

    def beyond(self) -> dict[str, dict[str, float]]:
        computed = {name: float(peak) for name, peak in zip(self._names, self._peaks, strict=True) if peak > FP16_MAX}
        return {"constants": self._constants, "activations": computed}


def _peak(values: Array) -> float:
    peak = max(float(values.max(initial=0)), -float(values.min(initial=0)))
    return peak if np.isfinite(peak) else float(np.abs(values[np.isfinite(values)]).max(initial=0))
