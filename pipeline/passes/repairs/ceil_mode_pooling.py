"""A `ceil_mode` average pool as explicit padding, a plain pool, and a constant that corrects each window's divisor."""

import numpy as np
import onnx_ir as ir

from paritygate.pipeline._support.arrays import Array
from paritygate.pipeline.passes.base import Example, node_pass
from paritygate.pipeline.passes.graphs import Edit, attribute, operand, scalar, static_shape


def _explicit(node: ir.Node, edit: Edit) -> ir.Value | None:
    shape, kernel = static_shape(operand(node, 0)), list(attribute(node, "kernel_shape"))
    rank = len(kernel)
    pads, strides = list(attribute(node, "pads", [0] * 2 * rank)), list(attribute(node, "strides", [1] * rank))
    if not attribute(node, "ceil_mode") or shape is None:
        return None
    if attribute(node, "auto_pad", "NOTSET") not in ("NOTSET", "VALID") or set(attribute(node, "dilations", [1])) != {
        1
    }:
        return None
    counts_padding = bool(attribute(node, "count_include_pad"))
    ends, correction = [], np.ones([1, 1] + [1] * rank, np.float32)
    for axis, length in enumerate(shape[2:]):
        end, divisors = _windows(length, kernel[axis], strides[axis], pads[axis], pads[axis + rank], counts_padding)
        ends.append(end)
        correction = correction * (kernel[axis] / divisors).reshape([-1] + [1] * (rank - axis - 1))
    if not any(pads) and not (counts_padding and any(ends)):
        return None
    widths = np.array([0, 0, *pads[:rank], 0, 0, *ends], np.int64)
    padded = edit.add("Pad", operand(node, 0), widths, scalar(0), mode="constant")
    pooled = edit.add("AveragePool", padded, kernel_shape=kernel, strides=strides, count_include_pad=1)
    return edit.add("Mul", pooled, correction.astype(np.float32))


def _windows(length: int, kernel: int, stride: int, before: int, after: int, counts_padding: bool) -> tuple[int, Array]:
    """The padding that completes the last window, and how many cells PyTorch averages in each window."""
    starts = np.arange(-(-(length + before + after - kernel) // stride) + 1) * stride - before
    starts = starts[starts < length]  # a window may not start in the padding after the data
    low, high = (-before, length + after) if counts_padding else (0, length)
    return max(int(starts[-1]) + kernel - length, 0), np.minimum(starts + kernel, high) - np.maximum(starts, low)


PASS = node_pass(
    summary="Writes an average pool with `ceil_mode` as padding, a plain pool and a factor.",
    operators=["AveragePool"],
    replacement=_explicit,
    examples=[
        Example("""(float[1,2,6,7] x) => (float[1,2,4,4] y) {
                y = AveragePool<ceil_mode=1, kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]>(x)
            }"""),
        Example("""(float[1,2,6,7] x) => (float[1,2,3,4] y) {
                y = AveragePool<ceil_mode=1, kernel_shape=[3,2], strides=[2,2], count_include_pad=1>(x)
            }"""),
    ],
)
