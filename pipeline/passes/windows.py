"""Where the windows of a convolution or a pool lie along each spatial axis."""

from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from paritygate.pipeline._support.arrays import Array
from paritygate.pipeline.passes.graphs import attribute


@dataclass(frozen=True)
class Windows:
    """`count` windows along an axis of `length` values. The first starts `before` places ahead of the first value."""

    length: int
    count: int
    kernel: int
    stride: int
    dilation: int
    before: int

    @property
    def span(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    @property
    def after(self) -> int:
        """How far the last window reaches past the last value. It is negative where it stops short."""
        return (self.count - 1) * self.stride + self.span - self.before - self.length

    @property
    def taps(self) -> Array:
        """The indices that each window covers, count × kernel. Those in the padding are out of range."""
        return np.arange(self.count)[:, None] * self.stride + np.arange(self.kernel) * self.dilation - self.before

    @property
    def inside(self) -> Array:
        return (self.taps >= 0) & (self.taps < self.length)


def windows_of(node: ir.Node, lengths: list[int], counts: list[int], kernel: list[int]) -> list[Windows]:
    """For a node that makes `counts` windows of `lengths` values, with its padding worked out."""
    strides, dilations = (attribute(node, name, [1] * len(kernel)) for name in ("strides", "dilations"))
    pads, mode, result = attribute(node, "pads", [0] * len(kernel)), attribute(node, "auto_pad", "NOTSET"), []
    for axis, (length, count, size) in enumerate(zip(lengths, counts, kernel, strict=True)):
        before = pads[axis]
        if mode.startswith("SAME") or attribute(node, "output_shape"):
            missing = Windows(length, count, size, strides[axis], dilations[axis], 0).after
            total = max(missing + attribute(node, "output_padding", [0] * len(kernel))[axis], 0)
            before = total // 2 if mode == "SAME_UPPER" else total - total // 2
        result.append(Windows(length, count, size, strides[axis], dilations[axis], before))
    return result
