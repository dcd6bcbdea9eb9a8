"""pnnx 20261020 cannot step along two axes at once, as YOLOX's first layer does. A crop and a 1×1 pool can."""

import numpy as np
import onnx_ir as ir

from paritygate.pipeline.graphs import Edit, constant, operand, rewrite


def apply(model: ir.Model) -> bool:
    return rewrite(model, ["Slice"], _pooled)


def _pooled(node: ir.Node, edit: Edit) -> ir.Value | None:
    value, (axes, steps) = operand(node, 0), map(constant, [*node.inputs, None, None, None, None][3:5])
    if axes is None or steps is None or value.shape is None or len(value.shape) != 4 or steps.min() < 1:
        return None
    strides = {int(axis) % 4: int(step) for axis, step in zip(axes, steps, strict=True) if step > 1}
    if len(strides) != 2 or 0 in strides:
        return None
    cropped = edit.add("Slice", *node.inputs[:4], np.ones_like(steps))
    order = [axis for axis in range(4) if axis not in strides] + sorted(strides)
    pool = {"kernel_shape": [1, 1], "strides": [strides[axis] for axis in order[2:]]}
    return edit.transposed(edit.add("MaxPool", edit.transposed(cropped, order), **pool), np.argsort(order).tolist())
