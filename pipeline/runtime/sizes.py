"""Choosing the size at which a model with a dynamic height or width gets a photo."""

from __future__ import annotations

import math
from typing import Any

from .lengths import has_length


def input_size(photo: tuple[int, int], axes: list[Any], mode: str, contract: dict[str, Any]) -> tuple[int, int]:
    """The accepted width and height that are nearest to the photo's. Each of `axes` is a length or a dimension."""
    if not any(isinstance(axis, str) for axis in axes):
        return axes[0], axes[1]
    ranges = [contract["dimensions"][axis] if isinstance(axis, str) else _only(axis) for axis in axes]
    if axes[0] == axes[1]:
        photo = (min(photo) if mode == "center_crop" else max(photo),) * 2
    # The photo keeps its shape as far as it can. Where one side is fixed, that sets the scale.
    scale = next((axis / length for axis, length in zip(axes, photo) if isinstance(axis, int)), 1)
    own = [length * scale for length in photo]
    least = max(lengths["min"] / length for lengths, length in zip(ranges, own))
    most = min((lengths["max"] or math.inf) / length for lengths, length in zip(ranges, own))
    scale, pads = min(max(least, 1), most), mode == "letterbox"
    sizes = [[_nearest(lengths, length * scale, pads) for lengths, length in zip(ranges, own)]]
    sizes += [[size.get(axis, axis) for axis in axes] for size in contract["sizes"]]
    width, height = min(sizes, key=lambda size: _ratio(size[0], own[0]) * _ratio(size[1], own[1]))
    return width, height


def _only(length: int) -> dict[str, Any]:
    return {"min": length, "max": length, "step": 1, "remainders": [0]}


def _nearest(lengths: dict[str, Any], wanted: float, pads: bool) -> int:
    """The nearest accepted length. A letterbox takes the next one up, since it loses nothing by padding."""
    aim = min(max(int(wanted + 0.5), lengths["min"]), lengths["max"] or 2**30)
    near = [one for one in range(aim - lengths["step"], aim + lengths["step"] + 1) if has_length(lengths, one)]
    return min(near, key=lambda one: (pads and one < aim, abs(one - aim), -one), default=aim)


def _ratio(one: float, other: float) -> float:
    return max(one, other) / min(one, other)
