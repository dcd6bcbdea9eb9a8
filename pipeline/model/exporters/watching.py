"""Recording a PyTorch model's calls as it runs, for the diagnosis."""

import os
import re
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from paritygate.pipeline.places.blobs import Blob

_READS = {"__bool__", "__int__", "__float__", "__index__", "item", "tolist", "numpy", "is_nonzero", "equal", "allclose"}


class TensorRecorder(TorchFunctionMode):
    """Records every tensor that depends on the inputs, and each value that Python reads out of one."""

    def __init__(self, inputs: dict[str, torch.Tensor]) -> None:
        super().__init__()
        self.blobs = [Blob(name, name, "Input", tensor.numpy().copy(), ()) for name, tensor in inputs.items()]
        self.python_reads: list[tuple[str, str]] = []
        self._known = {id(tensor): (name, tensor) for name, tensor in inputs.items()}  # kept, so that ids stay unique

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        sources = tuple(self._known[id(one)][0] for one in tree_leaves((args, kwargs)) if id(one) in self._known)
        kind = getattr(func, "__name__", "call")
        if sources and kind in _READS:
            self.python_reads.append(_describe_read(result))
        elif sources:
            for tensor in filter(torch.is_tensor, tree_leaves(args[0] if kind == "__setitem__" else result)):
                name = f"{kind}:{len(self.blobs)}"
                self._known[id(tensor)] = name, tensor
                self.blobs.append(Blob(name, name, kind, tensor.detach().numpy().copy(), sources))
        return result


class BatchStatistics(TorchFunctionMode):
    """While it is on, BatchNorm uses each input's own statistics, as in train mode."""

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.nn.functional.batch_norm and args[0].numel() > args[0].shape[1]:
            return func(args[0], None, None, **(kwargs or {}) | {"training": True})
        return func(*args, **(kwargs or {}))


class ReadRecorder(TorchFunctionMode):
    """Records each value that Python reads out of any tensor."""

    def __init__(self) -> None:
        super().__init__()
        self.python_reads: list[tuple[str, str]] = []

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if getattr(func, "__name__", "") in _READS:
            self.python_reads.append(_describe_read(result))
        return result


def _describe_read(value: Any) -> tuple[str, str]:
    """The line of the model's code that reads a tensor's value, and that value as text."""
    frames = [(frame.filename, str(frame.lineno), frame.name) for frame in reversed(traceback.extract_stack())]
    return f"{_innermost(frames)},", " ".join(str(value).split())[:40]


def users_line(trace: str) -> str | None:
    """The innermost line of the model's own code in a stack trace, as either exporter writes one."""
    scripted = re.findall(r"^(.+)\((\d+)\): (\S+)$", trace, re.MULTILINE)
    return _innermost(scripted or re.findall(r'File "(.+)", line (\d+), in (\S+)', trace)[::-1])


def _innermost(frames: list[tuple[str, str, str]]) -> str | None:
    not_the_models = (str(Path(torch.__file__).parent) + os.sep, str(Path(__file__).parents[2]) + os.sep, "<frozen")
    for file, line, function in frames:
        if not file.startswith(not_the_models):
            is_pickled = file.startswith("<")  # a class of `__main__` arrives without its file's name
            short = file.rpartition("site-packages/")[2] if "site-packages/" in file else os.path.relpath(file)
            return f"{f'{function}()' if is_pickled else short}, line {line}"
    return None
