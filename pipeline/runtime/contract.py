"""Refusing an input for which the model was not shown to be right. model.json has the contract under `accepts`."""

from __future__ import annotations

from typing import Any

import numpy as np

from .lengths import describe_size, describe_sizes, describe_values, has_length
from .tensors import is_pixels


class Refused(ValueError):
    """run.py prints it as one line, and exits with 2."""


def axes_of(port: dict[str, Any], array: Any = None) -> list[Any]:
    """The shape in which an input is given: as the source model takes it, or channels last if `array` is pixels."""
    is_last = array is not None and is_pixels(array, port)
    if port["layout"] == "nchw" and is_last:
        return [port["shape"][axis] for axis in (0, 2, 3, 1)]
    if port["source_layout"] == "nchw" and port["layout"] == "nhwc" and not is_last:
        return [port["shape"][axis] for axis in (0, 3, 1, 2)]
    return list(port["shape"])


def require_accepted(inputs: dict[str, Any], spec: dict[str, Any]) -> None:
    """Raises Refused for any other shape, type or token id. Of a stream, each input but a state has time as axis 0."""
    contract = spec["accepts"]
    size: dict[str, int] = {}
    for port in spec["inputs"]:
        name = port["name"]
        if name not in inputs:
            raise Refused(f"The input {name} is missing.")
        array, has_time = inputs[name], bool(spec["state"]) and name not in spec["state"]
        axes, shape = axes_of(port, array), list(array.shape[has_time:])
        wanted = [size.get(axis, axis) for axis in axes]  # a dimension has one length in all inputs
        fixed = [size.setdefault(axis, own) if isinstance(axis, str) else axis for axis, own in zip(axes, shape)]
        if len(axes) != len(shape) or fixed != shape or not array.size:
            takes = ", ".join(map(str, ["steps"] * has_time + wanted))
            raise Refused(f"The input {name} has shape {list(array.shape)}, but this release takes [{takes}].")
        _require_type(array, port, contract)
    for name in set(contract["values"]).intersection(inputs):  # also of an option that the file has no input for
        _require_within(inputs[name], name, *contract["values"][name])
    known = {name: lengths for name, lengths in contract["dimensions"].items() if name in size}
    is_listed = any(all(one[name] == size[name] for name in known) for one in contract["sizes"])
    sums = [(name, one) for name, one in contract["sums"].items() if size.keys() >= {name, *one["of"]}]
    adds_up = all(size[name] == sum(size[term] for term in one["of"]) + one["plus"] for name, one in sums)
    if not is_listed and not (adds_up and all(has_length(lengths, size[name]) for name, lengths in known.items())):
        raise Refused(f"The input has {describe_size(size)}, but this release takes only {describe_sizes(contract)}.")


def _require_type(array: Any, port: dict[str, Any], contract: dict[str, Any]) -> None:
    name, own = port["name"], np.dtype(contract["types"][port["name"]])
    if is_pixels(array, port):
        return
    # A file may take as floats what the source model takes as integers.
    kinds = "f" if own.kind == "f" else "iubf" if np.dtype(port["dtype"]).kind == "f" else "iub"
    if array.dtype.kind not in kinds or (own.kind != "f" and array.dtype.kind == "f" and (array % 1).any()):
        raise Refused(f"The input {name} is {array.dtype.name}, but this release takes {own.name}.")
    if own.kind == "b":
        _require_within(array, name, 0, 1)
    # A file that normalises its pixels itself takes bytes, and yet a tensor of any floats.
    for one in (one for one in (own, np.dtype(port["dtype"])) if one.kind in "iu" and own.kind != "f"):
        _require_within(array, name, np.iinfo(one).min, np.iinfo(one).max)


def _require_within(array: Any, name: str, least: int, greatest: int) -> None:
    for value in (array.min().item(), array.max().item()):
        if not least <= value <= greatest:
            takes = describe_values(name, least, greatest)
            raise Refused(f"The input {name} holds {value}, but this release takes {takes}.")
