"""Following sizes and values through a trace, to where Python reads them. While tracing, a size is a tensor too."""

import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

from paritygate.pipeline.model.exporters.watching import current_line
from paritygate.pipeline.model.python_reads import PythonRead

_READS = {"bool", "int", "float", "index", "item", "tolist", "numpy", "array", "is_nonzero", "equal", "allclose"}
_READS |= {"contains"}
_CASTS = {"bool", "int", "float"}  # without underscores these make a tensor
_COPIES = {"tensor", "new_tensor", "as_tensor"}  # given a list of tensors, they keep only the numbers
_SPLITS = {"unbind": 1, "split": 2, "chunk": 2}  # with the position of `dim`
_SELECTIONS = {"nonzero", "argwhere", "masked_select", "unique", "unique_consecutive", "bincount", "nms"}
_SHAPED_AS_FIRST = ("index_add", "index_put", "index_copy", "scatter", "masked_scatter", "setitem")
_REMAINDERS = {"mod", "rmod", "remainder", "fmod"}
# Between whole numbers, where left minus right changes the result.
_COMPARISONS = {"gt": 0.5, "le": 0.5, "ge": -0.5, "lt": -0.5, "eq": 0.0, "ne": 0.0}


@dataclass(frozen=True)
class _Origin:
    """Of a tensor that is no constant."""

    inputs: frozenset[str] = frozenset()  # whose values it depends on
    counts: frozenset[int] = frozenset()  # the lengths of its axes that depend on those values
    is_periodic: bool = False
    margin: float | None = None


class ReadWatcher(TorchFunctionMode):
    """Records the reads, and the weights that are used. The read with the key `forced[0]` gives `forced[1]` instead."""

    def __init__(self, inputs: Mapping[str, torch.Tensor], forced: tuple[tuple[str, int], Any] | None = None) -> None:
        super().__init__()
        self.reads: list[PythonRead] = []
        self.weights: set[int] = set()  # by id
        self._forced, self._occurrences, self._origins = forced, Counter[str](), WeakIdKeyDictionary()
        for name, tensor in inputs.items():
            self._origins[tensor] = _Origin(frozenset([name]))

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, full = kwargs or {}, getattr(func, "__name__", "")
        full = getattr(getattr(func, "__self__", None), "__name__", "") if full == "__get__" else full
        name, result, given = full.strip("_"), func(*args, **kwargs), list(_tensors((args, kwargs)))
        self.weights.update(id(one) for one in given if isinstance(one, torch.nn.Parameter))
        if not (origins := [self._origins[one] for one in given if one in self._origins]):
            return result
        origin = _joined(origins, name in _REMAINDERS)
        if name in ("size", "shape", "numel", "len"):
            return self._size(name, args[0], args[1] if args[1:] else kwargs.get("dim"), result)
        if name in _READS and full not in _CASTS:
            is_condition = full == "__bool__" and not origin.inputs
            margin = origins[0].margin if origins[0].margin is not None or not is_condition else float(args[0])
            return self._read(result, replace(origin, margin=margin if is_condition else None))
        if full == "data" and origin.inputs:  # the tracer takes it for a constant
            forced = self._read(values := result.numpy(), origin)
            return result if forced is values else torch.from_numpy(forced)
        if name in _COPIES and isinstance(args[name == "new_tensor"], list | tuple):
            if listed := [self._origins[one] for one in _tensors(args[name == "new_tensor"]) if one in self._origins]:
                numbers = result.tolist()
                forced = self._read(numbers, _joined(listed))
                return result if forced is numbers else result.new_tensor(forced)
            return result
        if name in _SPLITS:
            dim = args[_SPLITS[name]] if args[_SPLITS[name] :] else kwargs.get("dim", 0)
            count = self._read(len(result), self._of_axis(args[0], dim))
            result = tuple(result[at % len(result)] for at in range(count))
        self._note_table(name, args)
        self._pass_on(full, args, result, origin)
        return result

    def _read(self, value: Any, origin: _Origin) -> Any:
        self._occurrences[line := current_line()] += 1
        about = origin.inputs, origin.margin, origin.is_periodic
        self.reads.append(read := PythonRead(line, self._occurrences[line], value, _as_text(value), *about))
        return self._forced[1] if self._forced and self._forced[0] == read.key else value

    def _of_axis(self, tensor: torch.Tensor, axis: int | None) -> _Origin:
        """The origin of an axis's length, or with no axis, of their product."""
        own, shape = self._origins.get(tensor, _Origin()), _shape(tensor)
        counted = {shape.index(count) for count in own.counts if count in shape}
        return _Origin(own.inputs if counted and (axis is None or axis % len(shape) in counted) else frozenset())

    def _size(self, name: str, tensor: torch.Tensor, axis: int | None, result: Any) -> Any:
        if name == "len":
            return self._read(int(result), self._of_axis(tensor, 0))
        for at, length in enumerate(result) if isinstance(result, tuple) else [(axis, result)]:
            if torch.is_tensor(length):
                self._origins[length] = self._of_axis(tensor, at)
        return result

    def _note_table(self, name: str, args: Any) -> None:
        """A constant table that is read up to a size limits that size."""
        if name == "embedding":
            ends = [(args[0], 1, _shape(args[1])[0])]
        elif name == "getitem" and args[0] not in self._origins:
            index = [one for one in (args[1] if isinstance(args[1], tuple) else [args[1]]) if one is not None]
            shape, last = _shape(args[0]), next((at for at, one in enumerate(index) if one is ...), len(index))
            axes = ((one, shape[at if at < last else at - len(index)]) for at, one in enumerate(index) if at != last)
            ends = [(one.stop, 0, length) if isinstance(one, slice) else (one, 1, length) for one, length in axes]
        else:
            return
        for end, more, length in ends:
            origin = self._origins.get(end) if torch.is_tensor(end) else None
            if not origin or origin.inputs or end.dtype == torch.bool or 0 in _shape(end):
                continue
            # Fewer rows than positions are buckets, which never run out.
            if (rows := float(end.max()) + more) >= max(_shape(end), default=0):
                self._read(None, replace(origin, margin=rows - length - 0.5))

    def _pass_on(self, full: str, args: Any, result: Any, origin: _Origin) -> None:
        name, first = full.strip("_"), self._origins.get(args[0]) if args and torch.is_tensor(args[0]) else None
        if name.endswith("_like") or name in ("new_zeros", "new_ones", "new_empty"):
            origin = origin if origin.counts else _Origin()
        elif name.endswith("_as") or name == "to":
            origin = first or _Origin()
        elif name.startswith(_SHAPED_AS_FIRST):
            origin = replace(origin, counts=first.counts if first else frozenset())
        elif name in _COMPARISONS and not origin.inputs and torch.is_tensor(result) and not result.ndim:
            is_whole = not any(torch.as_tensor(one).is_floating_point() for one in args[:2])
            origin = replace(origin, margin=float(args[0]) - float(args[1]) - _COMPARISONS[name] * is_whole)
        made = list(_tensors(args[0] if name == "setitem" else result))
        if counts := self._new_counts(name, args, made) if origin.inputs and made else ():
            origin = replace(origin, counts=origin.counts.union(counts))
        for tensor in made:
            own = replace(origin, counts=origin.counts.intersection(_shape(tensor))) if origin.counts else origin
            if args and tensor is args[0] and (base := tensor._base) is not None and own.inputs:  # changed in place
                self._origins[base] = _joined([self._origins.get(base, _Origin()), _Origin(own.inputs)])
            self._origins[tensor] = own

    def _new_counts(self, name: str, args: Any, made: list[torch.Tensor]) -> list[int]:
        """The lengths that this call has taken from values."""
        if name in _SELECTIONS or (name == "where" and len(args) == 1):
            return _shape(made[0])[:1]
        if name == "cat" and any(self._origins.get(one, _Origin()).counts for one in _tensors(args)):
            return [length for length, was in zip(_shape(made[0]), _shape(args[0][0]), strict=False) if length != was]
        masks = (one for one in _tensors(args[1:] if name == "getitem" else ()) if one.dtype == torch.bool)
        return [int(one.sum()) for one in masks if self._origins.get(one, _Origin()).inputs]


def _joined(origins: list[_Origin], is_periodic: bool = False) -> _Origin:
    return _Origin(
        frozenset().union(*(one.inputs for one in origins)),
        frozenset().union(*(one.counts for one in origins)),
        is_periodic or any(one.is_periodic for one in origins),
    )


def _tensors(value: Any) -> Iterator[torch.Tensor]:
    """Those within a call's arguments or results, also as the ends of a slice."""
    if torch.is_tensor(value):
        yield value
    elif isinstance(value, slice):
        yield from _tensors((value.start, value.stop, value.step))
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _tensors(item)


def _shape(tensor: torch.Tensor) -> list[int]:
    return [int(length) for length in tensor.shape]


def _as_text(value: Any) -> str:
    text = f"{value:.6g}" if isinstance(value, float) else " ".join(str(value).split())
    whole = value.tobytes() if isinstance(value, np.ndarray) else text.encode()
    return (
        text if len(text) <= 40 and not isinstance(value, np.ndarray) else f"values with checksum {zlib.crc32(whole):x}"
    )
