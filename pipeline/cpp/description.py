"""A target's ports and contract, as the fields that the C++ sets. Those that keep their defaults are left out."""

from functools import cached_property
from typing import Any

import numpy as np

from paritygate.pipeline.cpp.literals import Code
from paritygate.pipeline.runtime.contract import axes_of
from paritygate.pipeline.runtime.lengths import describe_sizes
from paritygate.schemas.bundle import Bundle
from paritygate.schemas.contract import Contract
from paritygate.schemas.ports import Pixels, Port

Fields = dict[str, Any]
_ELEMENTS = {"float32": "float32", "int64": "int64", "int32": "int32", "uint8": "uint8", "bool": "boolean"}
_LONGEST = 2**31 - 1


class Description:
    """A bundle with no contract takes any length in a dynamic dimension."""

    def __init__(self, bundle: Bundle) -> None:
        self._bundle, self._contract, self._usual = bundle, bundle.accepts or Contract(), bundle.sizes[0]
        axes = (axis for port in bundle.inputs for axis in port.shape)
        self._dimensions = list(dict.fromkeys(axis for axis in axes if isinstance(axis, str)))

    @cached_property
    def values(self) -> Fields:
        """What description.cpp is rendered with."""
        contract = self._contract
        return {
            "input_fields": [_set(self._input(port)) for port in self._bundle.inputs],
            "output_fields": [_set(self._port(port, port.shape)) for port in self._bundle.outputs],
            "dimension_fields": [_set(self._dimension(name)) for name in self._dimensions],
            "listed_sizes": [[(self._usual | size)[name] for name in self._dimensions] for size in contract.sizes],
            "accepted": describe_sizes(contract.model_dump())
            or "the size that it was built for" * bool(self._dimensions),
        }

    def _port(self, port: Port, shape: list[int | str]) -> Fields:
        named = {name: -1 - at for at, name in enumerate(self._dimensions)}
        return {
            "name": port.name,
            "runtime_name": port.runtime_name,
            "shape": [named.get(axis, -1) if isinstance(axis, str) else axis for axis in shape],
            "batch_axis": port.batch_index if port.batch_index in range(len(shape)) else None,
        }

    def _input(self, port: Port) -> Fields:
        own = self._contract.types.get(port.name, "float32" if port.pixels else port.dtype)
        results = [one.name for one in self._bundle.interface.results]
        fields = self._port(port, axes_of(port.model_dump())) | {
            "element": Code(f"Element::{_ELEMENTS[port.dtype]}"),
            "is_image": bool(port.layout),
            "channels_last": (port.source_layout or port.layout) == "nhwc",
            "channels_last_in_file": port.layout == "nhwc",
            "takes_integers": not own.startswith("float"),
            "fed_by": results.index(self._bundle.state[port.name]) if port.name in self._bundle.state else None,
        }
        ranges = [_range_of(one) for one in (own, port.dtype) if not one.startswith("float")]
        ranges += [self._contract.values[port.name]] if port.name in self._contract.values else []
        if fields["takes_integers"]:
            fields |= {"least": max(one[0] for one in ranges), "greatest": min(one[1] for one in ranges)}
        return fields | ({f"recipe.{name}": one for name, one in _recipe(port.pixels).items()} if port.pixels else {})

    def _dimension(self, name: str) -> Fields:
        fields: Fields = {"name": name, "usual": self._usual.get(name)}
        if lengths := self._contract.dimensions.get(name):
            fields |= {"min": lengths.min, "max": lengths.max and min(lengths.max, _LONGEST)}
            fields |= {"step": lengths.step, "remainders": lengths.remainders} if lengths.step > 1 else {}
        elif self._bundle.accepts:
            fields |= {"min": fields["usual"], "max": fields["usual"]}
        if (total := self._contract.sums.get(name)) and set(total.of) <= set(self._dimensions):
            fields |= {"sum_of": list(map(self._dimensions.index, total.of)), "plus": total.plus}
        return fields


def _range_of(dtype: str) -> tuple[int, int]:
    return (0, 1) if dtype == "bool" else (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))


def _recipe(pixels: Pixels) -> Fields:
    resize = pixels.resize
    return {
        "color": Code(f"Color::{pixels.color}"),
        "mean": pixels.mean,
        "norm": pixels.norm,
        "built_in": pixels.built_in,
        "fit": Code(f"Recipe::Fit::{resize.mode}"),
        "align": Code(f"Recipe::Align::{resize.align}") if resize.mode != "stretch" else None,
        "filter": Code(f"Recipe::Filter::{resize.interpolation}"),
        "antialias": Code(str(resize.antialias).lower()),
        "crop_fraction": resize.crop_fraction if resize.mode.endswith("crop") else None,
        "pad_value": resize.pad_value if resize.mode == "letterbox" else None,
    }


def _set(fields: Fields) -> Fields:
    return {name: value for name, value in fields.items() if value is not None and value is not False}
