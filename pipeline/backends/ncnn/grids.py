"""Giving GridSample its grid as one plane for each coordinate.

Given the coordinates side by side, as PyTorch has them, ncnn 20261020 on Arm sizes a buffer by the grid's first axis.
It then writes past that buffer's end if a grid has one row, or a volume's grid fewer than three slices.
"""

from collections.abc import Mapping

from paritygate.pipeline.backends.ncnn.formats import Layer

NAME = "grid_planes"
_IN_PLANES = "3"
_LAST_AXIS_FIRST = {3: "4", 4: "18"}  # Permute's order, by the number of axes


def have_pairs(layers: list[Layer]) -> bool:
    return any(map(_takes_pairs, layers))


def in_planes(layers: list[Layer], shapes: Mapping[str, tuple[int, ...]]) -> list[Layer]:
    """The layers with a Permute in front of each such grid. `shapes` holds each blob's."""
    result = []
    for layer in layers:
        if _takes_pairs(layer):
            grid, planes = layer.inputs[1], f"{layer.name}#planes"
            result.append(Layer("Permute", planes, [grid], [planes], {"0": _LAST_AXIS_FIRST[len(shapes[grid])]}))
            layer.inputs[1], layer.settings[_IN_PLANES] = planes, "1"
        result.append(layer)
    return result


def _takes_pairs(layer: Layer) -> bool:
    return layer.type == "GridSample" and layer.settings.get(_IN_PLANES, "0") == "0"
