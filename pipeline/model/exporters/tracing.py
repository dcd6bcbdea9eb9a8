"""Tracing a model as the exporter does, to see what Python reads and what would change with another value."""

import dis
import traceback
import warnings
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any
from unittest.mock import patch

import numpy as np
import torch

from paritygate.pipeline.model.exporters.flat import SCOPE
from paritygate.pipeline.model.exporters.read_watcher import ReadWatcher
from paritygate.pipeline.model.python_reads import Effect, PythonRead

_BEYOND_ANY_THRESHOLD = 2**40


@dataclass
class Trace:
    needs_graph: bool = True
    reads: list[PythonRead] = field(default_factory=list)
    weights: set[int] = field(default_factory=set)  # by id
    computation: list[object] = field(default_factory=list)  # equal for two traces that compute the same


class _Enough(Exception):
    """Ends a trace before its graph is made, which takes minutes for a long loop."""


class _Watched(torch.nn.Module):
    def __init__(self, module: torch.nn.Module, names: list[str], forced: Any, trace: Trace) -> None:
        super().__init__()
        self.module, self._names, self._forced, self._trace = module, names, forced, trace

    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        with ReadWatcher(dict(zip(self._names, inputs, strict=True)), self._forced) as watcher:
            self._trace.reads, self._trace.weights = watcher.reads, watcher.weights
            outputs: tuple[torch.Tensor, ...] = self.module(*inputs)
        if not self._trace.needs_graph:
            raise _Enough
        self._trace.computation = [zlib.crc32(one.detach().double().numpy().tobytes()) for one in outputs]
        return outputs


def watched_trace(module: torch.nn.Module, inputs: Mapping[str, torch.Tensor], needs_graph: bool = False) -> Trace:
    """What the trace reads. Of a model that cannot be traced, what it has read until then."""
    trace = Trace(needs_graph=needs_graph)
    try:
        _trace(module, inputs, None, trace)
    except _Enough:
        pass
    except Exception:
        traceback.print_exc()
    return trace


def effect_of(
    module: torch.nn.Module, inputs: Mapping[str, torch.Tensor], read: PythonRead, values: list[Any] | None
) -> Effect | None:
    """None if each of the other values gives the same graph, as with a log message, or an error, as with an assert."""
    module(*(one.clone() for one in inputs.values()))  # whatever it caches is then for these inputs
    usual = watched_trace(module, inputs, needs_graph=True)
    for value in _other_values(read) if values is None else values:
        other = Trace()
        try:
            _trace(module, inputs, (read.key, value), other)
            if other.computation == usual.computation:
                continue
        except Exception as error:
            if _was_raised_on_purpose(error):
                continue
        names = (name for name, one in module.named_parameters() if id(one) in other.weights - usual.weights)
        modules = (name.removeprefix(f"{SCOPE}.").removesuffix(".weight").removesuffix(".bias") for name in names)
        return Effect(list(dict.fromkeys(modules)))
    return None


def _trace(module: torch.nn.Module, inputs: Mapping[str, torch.Tensor], forced: Any, into: Trace) -> None:
    with warnings.catch_warnings(), patch("torch.onnx.is_in_onnx_export", lambda: True):
        warnings.simplefilter("ignore")
        watched, copies = _Watched(module, list(inputs), forced, into), tuple(one.clone() for one in inputs.values())
        graph = torch.jit.trace(watched, copies, check_trace=False).inlined_graph
    for node in graph.nodes():
        own = [node.s("name")] if node.kind() == "prim::GetAttr" else []
        own += [repr(node.output().toIValue())] if node.kind() == "prim::Constant" else []
        into.computation.append((node.kind(), *own))


def _other_values(read: PythonRead) -> Iterator[Any]:
    """The near ones come first, so that a huge one never becomes a loop's length or a tensor's size."""
    if isinstance(value := read.value, bool):
        yield not value
    elif isinstance(value, list) and not value:
        yield [0]
    else:
        array = np.asarray(value)
        far = np.full_like(array, _BEYOND_ANY_THRESHOLD if array.dtype.itemsize == 8 or array.dtype.kind == "f" else 1)
        for other in [~array] if array.dtype == bool else [array + 1, array * 0, far, *[-far] * bool(read.inputs)]:
            yield np.asarray(other) if isinstance(value, np.ndarray) else other.tolist()


def _was_raised_on_purpose(error: Exception) -> bool:
    """By `raise` or `assert`. An operator that fails on a made-up value only shows that the value is used."""
    last = error.__traceback__
    while last and last.tb_next:
        last = last.tb_next
    return bool(last) and dis.opname[last.tb_frame.f_code.co_code[last.tb_lasti]] == "RAISE_VARARGS"  # type: ignore[union-attr]
