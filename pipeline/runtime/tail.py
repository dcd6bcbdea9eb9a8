"""Computing the tail of a model that was cut, with numpy."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np


def run_tail(tail: dict[str, Any], outputs: dict[str, Any]) -> dict[str, Any]:
    """Runs the tail's steps on the outputs of the model's file, and returns the model's own outputs."""
    values = {
        name: np.array(one["values"], one["dtype"]).reshape(one["shape"]) for name, one in tail["constants"].items()
    }
    values.update({name: outputs[name].astype(dtype) for name, dtype in tail["inputs"].items()})
    with np.errstate(all="ignore"):
        for step in tail["steps"]:
            results = TAIL_OPERATORS[step["op"]](*map(values.get, step["inputs"]), **step["settings"])
            values.update(zip(step["outputs"], map(np.asarray, results if isinstance(results, list) else [results])))
    return {port["name"]: values[port["name"]] for port in tail["outputs"]}


def _top_k(x: Any, k: Any, axis: int = -1, largest: int = 1, **_: Any) -> list[Any]:
    order = np.argsort(-x if largest else x, axis, "stable").take(np.arange(k.item()), axis)
    return [np.take_along_axis(x, order, axis), order.astype(np.int64)]


def _non_max_suppression(
    boxes: Any, scores: Any, most: Any = None, overlap: Any = None, least: Any = None, center_point_box: int = 0
) -> Any:
    """Non-maximum suppression. Each row of the result is a batch, a class and a box."""
    first, second, kept = boxes[..., :2], boxes[..., 2:], []
    if center_point_box:
        first, second = first - second / 2, first + second / 2
    low, high = np.minimum(first, second), np.maximum(first, second)
    areas = (high - low).prod(-1)
    for batch, kind in np.ndindex(*scores.shape[:2]):
        left, room = np.argsort(-scores[batch, kind], kind="stable"), 0 if most is None else most.item()
        left = left if least is None else left[scores[batch, kind, left] > least.item()]
        while len(left) and room > 0:
            best, left, room = left[0], left[1:], room - 1
            kept.append([batch, kind, best])
            sides = np.minimum(high[batch, left], high[batch, best]) - np.maximum(low[batch, left], low[batch, best])
            shared = sides.clip(0).prod(-1)
            left = left[
                ~(shared / (areas[batch, left] + areas[batch, best] - shared) > (0 if overlap is None else overlap))
            ]
    return np.array(kept, np.int64).reshape(-1, 3)


def _slice(x: Any, starts: Any, ends: Any, axes: Any = None, steps: Any = None) -> Any:
    pieces = [slice(None)] * x.ndim
    for at, axis in enumerate(range(len(starts)) if axes is None else axes):
        pieces[axis] = slice(int(starts[at]), int(ends[at]), 1 if steps is None else int(steps[at]))
    return x[tuple(pieces)]


def _split(x: Any, lengths: Any = None, axis: int = 0, num_outputs: int = 1) -> list[Any]:
    lengths = [-(-x.shape[axis] // num_outputs)] * num_outputs if lengths is None else lengths
    return list(np.split(x, np.cumsum(lengths)[:-1], axis))


def _element_indices(indices: Any, axis: int) -> tuple[Any, ...]:
    places = list(np.indices(indices.shape))
    places[axis] = indices
    return tuple(places)


def _scatter(x: Any, places: tuple[Any, ...], updates: Any, reduction: str) -> Any:
    x = x.copy()
    if reduction == "none":
        x[places] = updates
    else:
        functions: Any = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}
        functions[reduction].at(x, places, updates)
    return x


def _gather_nd(x: Any, indices: Any, batch_dims: int = 0) -> Any:
    return x[(*np.indices(indices.shape[:-1])[:batch_dims], *np.moveaxis(indices, -1, 0))]


def _reduce(function: Any, x: Any, axes: Any = None, keepdims: int = 1, noop_with_empty_axes: int = 0) -> Any:
    axes = tuple(axes) if axes is not None and len(axes) else () if noop_with_empty_axes else None
    return function(x, axes, keepdims=bool(keepdims)).astype(x.dtype)


def _arg_extreme(function: Any, x: Any, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Any:
    place = x.shape[axis] - 1 - function(np.flip(x, axis), axis) if select_last_index else function(x, axis)
    return (np.expand_dims(place, axis) if keepdims else place).astype(np.int64)


def _softmax(x: Any, axis: int = -1) -> Any:
    powers = np.exp(x - x.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


def _pad(x: Any, pads: Any, value: Any = None, axes: Any = None, mode: Any = "constant") -> Any:
    widths = np.zeros((x.ndim, 2), np.int64)
    widths[slice(None) if axes is None else axes] = pads.reshape(2, -1).T
    kept = tuple(slice(max(-before, 0), after if after < 0 else None) for before, after in widths)
    if mode == "constant":
        return np.pad(x, widths.clip(0), constant_values=0 if value is None else value)[kept]
    return np.pad(x[kept], widths.clip(0), mode)


def _cumulative_sum(x: Any, axis: Any, exclusive: int = 0, reverse: int = 0) -> Any:
    axis = axis.item()
    total = np.flip(np.flip(x, axis).cumsum(axis), axis) if reverse else x.cumsum(axis)
    return (total - x if exclusive else total).astype(x.dtype)


def _unique(x: Any, axis: int | None = None, **_: Any) -> list[Any]:
    values, first, inverse, counts = np.unique(x, True, True, True, axis)
    return [values, first, inverse.ravel(), counts]


_SAME_NAME = (
    "Abs Add Ceil Cos Equal Exp Floor Greater Less Log MatMul Round Sign Sin Sqrt Tan Tanh Tile Where IsNaN Reciprocal"
)
_RENAMED = {"Sub": "subtract", "Mul": "multiply", "Neg": "negative", "Atan": "arctan", "Identity": "asarray"}
_RENAMED.update(And="logical_and", Or="logical_or", Xor="logical_xor", Not="logical_not")
_RENAMED.update(GreaterOrEqual="greater_equal", LessOrEqual="less_equal", Det="linalg.det")
TAIL_OPERATORS: dict[str, Any] = {
    **{name: getattr(np, name.lower()) for name in _SAME_NAME.split()},
    **{name: functools.reduce(getattr, other.split("."), np) for name, other in _RENAMED.items()},
    **{
        f"Reduce{name}": functools.partial(_reduce, getattr(np, name.lower()))
        for name in ("Sum", "Mean", "Max", "Min", "Prod")
    },
    "ArgMax": functools.partial(_arg_extreme, np.argmax),
    "ArgMin": functools.partial(_arg_extreme, np.argmin),
    "Div": lambda a, b: a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b,
    "Mod": lambda a, b, fmod=0: np.fmod(a, b) if fmod else np.mod(a, b),
    "Pow": lambda a, b: (a**b).astype(a.dtype),
    "Max": lambda *all_: functools.reduce(np.maximum, all_),
    "Min": lambda *all_: functools.reduce(np.minimum, all_),
    "Clip": lambda x, low=None, high=None: x if low is None and high is None else np.clip(x, low, high),
    "Relu": lambda x: np.maximum(x, np.zeros((), x.dtype)),
    "Sigmoid": lambda x: np.reciprocal(np.exp(-x) + np.ones((), x.dtype)),
    "Softmax": _softmax,
    "ReduceL2": lambda x, *axes, **settings: np.sqrt(_reduce(np.sum, x * x, *axes, **settings)),
    "Cast": lambda x, to, **_: x.astype(to),
    "Shape": lambda x, start=0, end=None: np.array(x.shape[start:end], np.int64),
    "Size": lambda x: np.array(x.size, np.int64),
    "Range": lambda start, end, step: np.arange(start, end, step, dtype=start.dtype),
    "ConstantOfShape": lambda shape, value=0, to="float32": np.full(shape, np.array(value, to)),
    "Reshape": lambda x, shape, allowzero=0: x.reshape(
        [n if n or allowzero else x.shape[at] for at, n in enumerate(shape)]
    ),
    "Flatten": lambda x, axis=1: x.reshape(int(np.prod(x.shape[:axis])), int(np.prod(x.shape[axis:]))),
    "Squeeze": lambda x, axes=None: x.squeeze(None if axes is None else tuple(axes)),
    "Unsqueeze": lambda x, axes: np.expand_dims(x, tuple(axes.ravel())),
    "Transpose": lambda x, perm=None: x.transpose(perm),
    "Expand": lambda x, shape: np.broadcast_arrays(x, np.empty(shape, bool))[0].copy(),
    "Concat": lambda *all_, axis: np.concatenate(all_, axis),
    "Slice": _slice,
    "Split": _split,
    "Pad": _pad,
    "Gather": lambda x, indices, axis=0: x.take(indices, axis),
    "GatherElements": lambda x, indices, axis=0: x[_element_indices(indices, axis)],
    "GatherND": _gather_nd,
    "ScatterElements": lambda x, at, new, axis=0, reduction="none": _scatter(
        x, _element_indices(at, axis), new, reduction
    ),
    "ScatterND": lambda x, at, new, reduction="none": _scatter(x, tuple(np.moveaxis(at, -1, 0)), new, reduction),
    "Compress": lambda x, kept, axis=None: np.compress(kept, x, axis),
    "NonZero": lambda x: np.array(np.nonzero(x), np.int64),
    "Unique": _unique,
    "CumSum": _cumulative_sum,
    "TopK": _top_k,
    "NonMaxSuppression": _non_max_suppression,
}
