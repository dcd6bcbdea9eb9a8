"""The layers that work on an image of channels × height × width."""

import math
from collections.abc import Callable

import onnx_ir as ir

from paritygate.pipeline.backends.ncnn.writer.moves import IN_PLANES, cropped, joined, swapped
from paritygate.pipeline.backends.ncnn.writer.net import Blob, Net, Setting, Unwritable, shape_of, tagged, untagged
from paritygate.pipeline.passes.graphs import attribute, constant_input
from paritygate.pipeline.passes.windows import windows_of

_SAMPLING = {"bilinear": 1, "linear": 1, "nearest": 2, "bicubic": 3, "cubic": 3}
_PADDING = {"zeros": 1, "border": 2, "reflection": 3}


def _planes(value: ir.Value | None) -> list[int]:
    """The Mat's shape, with the batch among the channels."""
    if len(shape := shape_of(value)) != 4:
        raise Unwritable
    return [shape[0] * shape[1], *shape[2:]]


def _convolution(node: ir.Node, net: Net) -> Blob:
    source, result, groups = _planes(node.inputs[0]), _planes(node.outputs[0]), attribute(node, "group", 1)
    kernels, bias, is_transposed = constant_input(node, 1), constant_input(node, 2), node.op_type == "ConvTranspose"
    if kernels is None or shape_of(node.inputs[0])[0] != 1:
        raise Unwritable
    wide, narrow = (result, source) if is_transposed else (source, result)
    down, across = windows_of(node, wide[1:], narrow[1:], list(kernels.shape[2:]))
    settings: dict[int, Setting] = {0: result[0], 5: int(bias is not None), 6: kernels.size}
    settings |= {1: across.kernel, 2: across.dilation, 3: across.stride, 4: across.before, 15: max(across.after, 0)}
    settings |= {11: down.kernel, 12: down.dilation, 13: down.stride, 14: down.before, 16: max(down.after, 0)}
    kind = "Deconvolution" if is_transposed else "ConvolutionDepthWise" if groups > 1 else "Convolution"
    weights = [
        tagged(kernels.swapaxes(0, 1) if is_transposed else kernels),
        *([] if bias is None else [untagged(bias)]),
    ]
    return net.add(
        kind, [net.get(node.inputs[0], source)], result, settings | ({7: groups} if groups > 1 else {}), weights
    )


def _pool(node: ir.Node, net: Net) -> Blob:
    source, result = _planes(node.inputs[0]), _planes(node.outputs[0])
    down, across = windows_of(node, source[1:], result[1:], list(attribute(node, "kernel_shape")))
    settings: dict[int, Setting] = {0: int(node.op_type == "AveragePool"), 5: 1}
    settings |= {1: across.kernel, 2: across.stride, 3: across.before, 14: max(across.after, 0)}
    settings |= {11: down.kernel, 12: down.stride, 13: down.before, 15: max(down.after, 0)}
    return net.add("Pooling", [net.get(node.inputs[0], source)], result, settings)


def _resize(node: ir.Node, net: Net) -> Blob:
    result, corners = _planes(node.outputs[0]), attribute(node, "coordinate_transformation_mode") == "align_corners"
    settings = {0: 2 if attribute(node, "mode") == "linear" else 1, 3: result[1], 4: result[2], 6: int(corners)}
    return net.add("Interp", [net.get(node.inputs[0], _planes(node.inputs[0]))], result, settings)


def _grid_sample(node: ir.Node, net: Net) -> Blob:
    """One layer for each image of the batch."""
    (batch, channels, *size), (_, height, *rest) = map(shape_of, node.inputs)
    images, grids = net.get(node.inputs[0], [batch * channels, *size]), net.get(node.inputs[1], [batch * height, *rest])
    mode, padding = _SAMPLING[attribute(node, "mode", "linear")], _PADDING[attribute(node, "padding_mode", "zeros")]
    settings, pieces = {0: mode, 1: padding, 2: attribute(node, "align_corners", 0)}, []
    places = [height, *rest[:-1]]
    for number in range(batch):
        image = cropped(net, images, 0, number * channels, (number + 1) * channels)
        grid = cropped(net, grids, 0, number * height, (number + 1) * height)
        planes = net.view(swapped(net, grid, 1, math.prod(places), rest[-1], 1), [rest[-1], *places])
        pieces.append(net.add("GridSample", [image, planes], [channels, *places], settings | IN_PLANES))
    return joined(net, pieces, 0)


IMAGES: dict[str, Callable[[ir.Node, Net], Blob]] = {
    **dict.fromkeys(["Conv", "ConvTranspose"], _convolution),
    **dict.fromkeys(["MaxPool", "AveragePool"], _pool),
    "Resize": _resize,
    "GridSample": _grid_sample,
}
