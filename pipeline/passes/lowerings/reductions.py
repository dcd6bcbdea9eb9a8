"""Running sums and products, products, log-sum-exp and argmax, in terms of sums, maxima and shifts."""

import math
from itertools import groupby

import numpy as np

from paritygate.pipeline.passes.base import Example, GraphPass, assume, integers
from paritygate.pipeline.passes.graphs import scalar
from paritygate.pipeline.passes.tensors import BOOL, FLOAT, INT64, Call, Lowering, Tensor, arange_along, lower

LARGEST = float(np.finfo(np.float32).max)
FINITE = "What a running log-sum-exp is given is finite."


def reduced_axes(call: Call) -> list[int]:
    """The axes of a reduction, from 0 up."""
    listed = given.array.ravel().tolist() if (given := call.optional(1)) else []
    everything = [] if call.setting("noop_with_empty_axes") else list(range(call[0].rank))
    return sorted({axis % call[0].rank for axis in listed}) or everything


def _explicit(call: Call) -> Tensor | None:
    """Reduces one run of neighbouring axes at a time, each as the middle axis of three."""
    values, axes, kind = call[0], reduced_axes(call), call.node.op_type.removeprefix("Reduce")
    shape, result = values.shape, call.result.shape
    if values.dtype == BOOL:
        values = values.cast(FLOAT)
    for _, run in groupby(reversed(range(len(shape))), axes.__contains__):
        last, first = (members := list(run))[0], members[-1]
        if first in axes and (count := math.prod(shape[first : last + 1])) > 1:
            values = values.reshape(math.prod(shape[:first]), count, -1)
            values = _product(values) if kind == "Prod" else values.reduce(kind, 1)
    return values.reshape(*result).cast(call[0].dtype)


def _product(values: Tensor) -> Tensor:
    while (count := values.shape[1]) > 1:
        values, half = values.pad(1, 0, count % 2, 1), (count + 1) // 2
        values = values.slice(1, 0, half) * values.slice(1, half, 2 * half)
    return values


def _log_sum_exp(call: Call) -> Tensor:
    values, axes = call[0], reduced_axes(call)
    peak = values.reduce("Max", *axes).apply("Clip", -LARGEST, LARGEST)
    return ((values - peak).apply("Exp").reduce("Sum", *axes).apply("Log") + peak).reshape(*call.result.shape)


def _cumulative(call: Call) -> Tensor:
    """Each value is combined with the one 1, 2, 4 and so on places before it."""
    values, axis, kind = call[0], int(call[1].array.item()), call.node.op_type
    count, backwards = values.shape[axis], np.arange(values.shape[axis])[::-1]
    values = values.take(backwards, axis) if call.setting("reverse") else values
    for step in (2**power for power in range((count - 1).bit_length())):
        early, late = values.slice(axis, 0, count - step), values.slice(axis, step, count)
        if kind == "LogCumSumExp":
            assume(call.node, FINITE)
            both = early.apply("Max", late) + ((-abs(early - late)).apply("Exp") + 1).apply("Log")
        else:
            both = early + late if kind == "CumSum" else early * late
        values = call.join([values.slice(axis, 0, step), both], axis)
    if call.setting("exclusive"):
        values = values.pad(axis, 1, 0, {"CumSum": 0, "CumProd": 1}.get(kind, -np.inf)).slice(axis, 0, count)
    return values.take(backwards, axis) if call.setting("reverse") else values


def _arg_extreme(call: Call) -> Tensor:
    axis = call.setting("axis", 0)
    scores = call[0].cast(FLOAT).apply("Clip", -LARGEST, LARGEST)
    first = _first_highest(
        scores if call.node.op_type == "ArgMax" else -scores, axis, call.setting("select_last_index")
    )
    return first.reshape(*call.result.shape)


def _first_highest(scores: Tensor, axis: int, last: bool = False) -> Tensor:
    count = scores.shape[axis]
    is_highest = 1 - (scores.reduce("Max", axis) > scores).cast(INT64)
    places = arange_along(count, axis, scores.rank)
    return (
        (is_highest * places).reduce("Max", axis)
        if last
        else count - (is_highest * (count - places)).reduce("Max", axis)
    )


def _hard_max(call: Call) -> Tensor:
    scores, axis = call[0].apply("Clip", -LARGEST, LARGEST), call.setting("axis", -1)
    return _first_highest(scores, axis).equals(arange_along(scores.shape[axis], axis, scores.rank)).cast(FLOAT)


_FIRST: dict[str, Lowering] = {
    "ReduceLogSumExp": _log_sum_exp,
    "Hardmax": _hard_max,
    **dict.fromkeys(["CumSum", "CumProd", "LogCumSumExp"], _cumulative),
    **dict.fromkeys(["ArgMax", "ArgMin"], _arg_extreme),
}
_THEN: dict[str, Lowering] = {f"Reduce{kind}": _explicit for kind in ("Sum", "Mean", "Max", "Min", "Prod")}

PASS = GraphPass(
    summary="Reductions over any axes, `cumsum`, `cumprod`, `logsumexp`, `argmax` and `argmin`.",
    trigger=[*_FIRST, *_THEN],
    edit=lambda model: lower(model, _FIRST) | lower(model, _THEN),
    examples=[
        Example(
            f"(float[2,5,3] x) => ({result} y) {{ y = {line} }}",
            {"axes": integers(-1, 0), "axis": np.array(1, np.int64)},
            opset=18,
        )
        for result, line in [
            ("float[5]", "ReduceProd<keepdims=0>(x, axes)"),
            ("float[1,5,1]", "ReduceMean(x, axes)"),
            ("float[2,5,3]", "CumSum<exclusive=1, reverse=1>(x, axis)"),
            ("int64[2,3]", "ArgMin<axis=1, keepdims=0>(x)"),
            ("int64[2,5,1]", "ArgMax<axis=2, select_last_index=1>(x)"),
        ]
    ]
    + [
        Example(
            "(float[2,5] x) => (float[2,1] y) { t = Clip(x, low, high) y = ReduceLogSumExp(t, axes) }",
            {"axes": integers(1), "low": scalar(-200), "high": scalar(200)},
            opset=18,
        )
    ],
    conditions=[FINITE],
)
