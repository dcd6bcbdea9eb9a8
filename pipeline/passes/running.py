"""Running an in-memory graph with ONNX Runtime, without its optimisations."""

import numpy as np
import onnx_ir as ir
import onnxruntime

from paritygate.pipeline._support.arrays import Arrays
from paritygate.pipeline.passes.graphs import AXES_KEY, serialized


class GraphRunner:
    """Takes inputs as the source model does, whatever type or order of axes a repair has given them."""

    def __init__(self, model: ir.Model, threads: int = 1) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        self._session = onnxruntime.InferenceSession(serialized(model), options, providers=["CPUExecutionProvider"])
        self._inputs = {
            str(one.name): (one.dtype.numpy(), one.meta.get(AXES_KEY)) for one in model.graph.inputs if one.dtype
        }
        self._outputs = [str(value.name) for value in model.graph.outputs]

    def run(self, inputs: Arrays) -> Arrays:
        feed = {
            name: np.ascontiguousarray(inputs[name].transpose(axes) if axes else inputs[name], dtype)
            for name, (dtype, axes) in self._inputs.items()
        }
        return dict(zip(self._outputs, self._session.run(None, feed), strict=True))
