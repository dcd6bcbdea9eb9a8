"""MNN 3.6's `--fp16` truncates, which shrinks every weight a little. Weights rounded first lose nothing more."""

import numpy as np
import onnx_ir as ir

from paritygate.pipeline.graphs import Edit, constant, nodes


def apply(model: ir.Model) -> bool:
    changed = False
    for node in nodes(model, "Conv", "ConvTranspose", "Gemm", "MatMul"):
        weights = constant(node.inputs[1])
        if weights is not None and weights.dtype == np.float32 and np.abs(weights).max(initial=0) <= 65504:
            node.replace_input_with(1, Edit(node).weight(weights.astype(np.float16).astype(np.float32)))
            changed = True
    return changed
