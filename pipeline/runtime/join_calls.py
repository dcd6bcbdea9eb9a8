"""How a `join` function is called, and how it calls its parts."""

from __future__ import annotations

import inspect
from typing import Any

import numpy as np


def call_join(join: Any, inputs: dict[str, Any], keywords: dict[str, Any]) -> Any:
    """The inputs go by name if the function has those names, and otherwise in their order.

    `keywords` holds the parts and the `join_args`.
    """
    if set(inputs) <= set(inspect.signature(join).parameters):
        return join(**inputs, **keywords)
    return join(*inputs.values(), **keywords)


def as_argument(value: Any) -> Any:
    """A copy as an array with at least one axis, and with float32 for any floats."""
    array = np.atleast_1d(np.array(value.detach().numpy() if hasattr(value, "detach") else value))
    if array.dtype.kind not in "fiub":
        raise TypeError(f"a part takes arrays and numbers, and was given {type(value).__name__}")
    return array.astype(np.float32) if array.dtype.kind == "f" else array


def by_name(names: list[str], given: Any, keywords: dict[str, Any]) -> dict[str, Any]:
    """One call's arguments. Those past `names` are numbered."""
    names = [*names, *(f"input_{position}" for position in range(len(names), len(given)))]
    return {**dict(zip(names, given)), **keywords}


def as_returned(outputs: dict[str, Any], ports: list[dict[str, Any]]) -> Any:
    """One array, or a tuple of several, in the reference's types. A runtime may give whole numbers as floats."""
    own = [(outputs[port["name"]], np.dtype(port["dtype"])) for port in ports]
    arrays = [(array if dtype.kind == "f" else np.rint(array)).astype(dtype) for array, dtype in own]
    return tuple(arrays) if len(arrays) > 1 else arrays[0]


def as_answers(returned: Any, names: list[str]) -> dict[str, Any]:
    """What the function returned, by name: an array, or a text. A list of texts becomes the lines of one."""
    if not isinstance(returned, dict):
        values = returned if isinstance(returned, tuple) else (returned,)
        names = names or ([f"output_{position}" for position in range(len(values))] if len(values) > 1 else ["output"])
        if len(names) != len(values):
            raise ValueError(f"`outputs` names {len(names)}, but it returns {len(values)}")
        returned = dict(zip(names, values))
    if names and set(names) != set(returned):
        raise ValueError(f"`outputs` names {', '.join(names)}, but it returns {', '.join(map(str, returned))}")
    return {str(name): _as_answer(returned[name]) for name in names or returned}


def _as_answer(value: Any) -> Any:
    if isinstance(value, list) and value and all(isinstance(line, str) for line in value):
        return "\n".join(value)
    if isinstance(value, str):
        return str(value)
    try:
        return as_argument(value)
    except TypeError:
        raise TypeError(f"it must return arrays, numbers or text, and not {type(value).__name__}") from None
