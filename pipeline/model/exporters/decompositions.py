"""PyTorch operators that torch 2.14's exporters lack or get wrong, written with those that they know.

They apply at fixed sizes. A function returns NotImplemented for a call that the exporter can take as it is.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

aten = torch.ops.aten
_REDUCTIONS = {"add": "sum", "multiply": "prod"}


def _windows(old: int, new: int) -> tuple[Tensor, Tensor]:
    """Where each window of an adaptive pool starts and ends, as columns."""
    numbers = torch.arange(new)[:, None]
    return numbers * old // new, ((numbers + 1) * old + new - 1) // new


def _inside(length: int, starts: Tensor, ends: Tensor) -> Tensor:
    """A row for each window, with 1 at the positions that it covers."""
    return ((torch.arange(length) >= starts) & (torch.arange(length) < ends)).float()


def _along(line: Tensor, dim: int, rank: int) -> Tensor:
    return line.reshape([-1 if axis == dim % rank else 1 for axis in range(rank)])


def _adaptive_average(values: Tensor, size: Sequence[int]) -> Any:
    """One matrix product for each axis. PyTorch's own is a six-axis gather, on which the converters fail."""
    if all(values.shape[axis] % new == 0 for axis, new in enumerate(size, -len(size))):
        return NotImplemented
    for axis, new in enumerate(size, -len(size)):
        starts, ends = _windows(old := values.shape[axis], new)
        values = (values.transpose(axis, -1) @ (_inside(old, starts, ends) / (ends - starts)).T).transpose(axis, -1)
    return values


def _adaptive_maximum(values: Tensor, size: Sequence[int]) -> tuple[Tensor, Tensor]:
    indices, rank = torch.zeros((), dtype=torch.int64), len(size)
    for old, new in zip(values.shape[-rank:], size, strict=True):
        starts, ends = _windows(old, new)
        indices = indices[..., None, None] * old + torch.minimum(starts + torch.arange(-(-old // new) + 1), ends - 1)
    indices = indices.permute(*range(0, 2 * rank, 2), *range(1, 2 * rank, 2)).reshape(math.prod(size), -1)
    rows, shape = values.reshape(-1, math.prod(values.shape[-rank:])), [*values.shape[:-rank], *size]
    top, within = rows.index_select(1, indices.flatten()).unflatten(1, indices.shape).max(-1)
    winners = indices.flatten()[within + torch.arange(len(indices)) * indices.shape[1]]
    return top.reshape(shape), winners.reshape(shape)


def _average_pool(
    rank: int,
    values: Tensor,
    kernel: Sequence[int],
    stride: Sequence[int] = (),
    padding: Sequence[int] = (0,),
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor: int | None = None,
) -> Any:
    """Both exporters ignore `divisor_override`."""
    if divisor is None:
        return NotImplemented
    for axis in range(-rank, 0):
        width, step, before = (one[axis % len(one)] for one in (kernel, stride or kernel, padding))
        old = values.shape[axis]
        new = (old + 2 * before - width + (step - 1) * ceil_mode) // step + 1
        starts = torch.arange(new - ((new - 1) * step >= old + before))[:, None] * step - before
        values = (values.transpose(axis, -1) @ _inside(old, starts, starts + width).T).transpose(axis, -1)
    return values / divisor


def _scan(combine: Callable[[Tensor, Tensor], Tensor], values: Tensor, dim: int, dtype: Any = None) -> Tensor:
    """Each value combined with all before it, by shifts of 1, 2, 4 and so on."""
    length = values.shape[dim]
    for step in (2**power for power in range((length - 1).bit_length())):
        later = combine(values.narrow(dim, 0, length - step), values.narrow(dim, step, length - step))
        values = torch.cat([values.narrow(dim, 0, step), later], dim)
    return values.to(dtype or values.dtype, copy=True)


def _running_best(better: Callable[[Tensor, Tensor], Tensor], values: Tensor, dim: int) -> tuple[Tensor, Tensor]:
    best, indices = _scan(better, values, dim), torch.arange(values.shape[dim], dtype=values.dtype)
    indices = _along(indices, dim, values.ndim)
    return best, _scan(torch.maximum, (values == best) * indices, dim).long()


def _sort(values: Tensor, *, stable: bool = True, dim: int = -1, descending: bool = False) -> tuple[Tensor, ...]:
    """ONNX's TopK keeps equal values in their order."""
    return tuple(values.topk(values.shape[dim], dim, largest=descending))


def _kth(values: Tensor, k: int, dim: int = -1, keepdim: bool = False) -> tuple[Tensor, ...]:
    found = (one.narrow(dim, k - 1, 1) for one in values.topk(k, dim, largest=False))
    return tuple((one if keepdim else one.squeeze(dim)).clone() for one in found)


def _median(values: Tensor, dim: int, keepdim: bool = False) -> tuple[Tensor, ...]:
    return _kth(values, (values.shape[dim] + 1) // 2, dim, keepdim)


def _search(edges: Tensor, values: Tensor, *, right: bool = False, **more: Any) -> Tensor:
    edges = edges if more.get("sorter") is None else edges.gather(-1, more["sorter"])
    edges, values = edges if edges.ndim == 1 else edges.unsqueeze(-2), values.unsqueeze(-1)
    below = edges <= values if right or more.get("side") == "right" else edges < values
    return below.float().sum(-1).to(torch.int32 if more.get("out_int32") else torch.int64)


def _norm(values: Tensor, power: float) -> Tensor:
    if power in (0, math.inf):
        return values.abs().amax(-1) if power else (values != 0).sum(-1).to(values.dtype)
    return values.abs().pow(power).sum(-1).pow(1 / power)


def _distances(first: Tensor, second: Tensor, power: float = 2, mode: int | None = None) -> Tensor:
    return _norm(first.unsqueeze(-2) - second.unsqueeze(-3), power)


def _pair_distances(rows: Tensor, power: float = 2) -> Tensor:
    return _norm(torch.cat([rows[at] - rows[at + 1 :] for at in range(len(rows) - 1)]), power)


def _scatter(values: Tensor, dim: int, index: Tensor, source: Tensor, *, reduce: str) -> Tensor:
    return values.scatter_reduce(dim, index, source, _REDUCTIONS[reduce])


def _index_reduce(
    values: Tensor, dim: int, index: Tensor, source: Tensor, kind: str, include_self: bool = True
) -> Tensor:
    index = _along(index, dim, values.ndim).expand_as(source)
    if kind != "mean":
        return values.scatter_reduce(dim, index, source, kind, include_self=include_self)
    counts = torch.ones_like(values).scatter_reduce(
        dim, index, torch.ones_like(source), "sum", include_self=include_self
    )
    return values.scatter_reduce(dim, index, source, "sum", include_self=include_self) / counts


def _put(values: Tensor, index: Tensor, source: Tensor, accumulate: bool = False) -> Tensor:
    flat = values.flatten().index_put([index.flatten() % values.numel()], source.flatten(), accumulate)
    return flat.reshape(values.shape)


def _set_diagonal(values: Tensor, source: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    return _put(values, torch.arange(values.numel()).reshape(values.shape).diagonal(offset, dim1, dim2), source)


def _attention(query: Tensor, key: Tensor, value: Tensor, *more: Any, **named: Any) -> Any:
    """The exporter takes four axes only."""
    if query.ndim >= 4:
        return NotImplemented
    lifted = (one[(None,) * (4 - query.ndim)] for one in (query, key, value))
    return aten.scaled_dot_product_attention(*lifted, *more, **named)[(0,) * (4 - query.ndim)]


def _without_nan(choose: Callable[[Tensor, Tensor], Tensor], first: Tensor, second: Tensor) -> Tensor:
    return choose(torch.where(first == first, first, second), torch.where(second == second, second, first))


DECOMPOSITIONS: dict[Any, Callable[..., Any]] = {
    aten.adaptive_avg_pool1d.default: _adaptive_average,
    aten.adaptive_avg_pool2d.default: _adaptive_average,
    aten.adaptive_avg_pool3d.default: _adaptive_average,
    aten.adaptive_max_pool1d.default: _adaptive_maximum,
    aten.adaptive_max_pool2d.default: _adaptive_maximum,
    aten.adaptive_max_pool3d.default: _adaptive_maximum,
    aten.avg_pool2d.default: partial(_average_pool, 2),
    aten.avg_pool3d.default: partial(_average_pool, 3),
    aten.cumprod.default: partial(_scan, torch.mul),
    aten.cummax.default: partial(_running_best, torch.maximum),
    aten.cummin.default: partial(_running_best, torch.minimum),
    aten.sort.stable: _sort,
    aten.kthvalue.default: _kth,
    aten.median.dim: _median,
    aten.median.default: lambda values: _median(values.flatten(), 0)[0],
    aten.searchsorted.Tensor: _search,
    aten.cdist.default: _distances,
    aten.pdist.default: _pair_distances,
    aten.scatter.reduce: _scatter,
    aten.index_reduce.default: _index_reduce,
    aten.put.default: _put,
    aten.diagonal_scatter.default: _set_diagonal,
    aten.scaled_dot_product_attention.default: _attention,
    aten.fmax.default: partial(_without_nan, torch.maximum),
    aten.fmin.default: partial(_without_nan, torch.minimum),
    aten.hypot.default: lambda first, second: (first * first + second * second).sqrt(),
    aten.copysign.Tensor: lambda values, signs: torch.where(signs < 0, -values.abs(), values.abs()),
}
