"""Recording a PyTorch model's calls as it runs, for the diagnosis."""

import os
import re
import traceback
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from paritygate.pipeline.places.blobs import Blob


class TensorRecorder(TorchFunctionMode):
    """Records every tensor that depends on the inputs."""

    def __init__(self, inputs: dict[str, torch.Tensor]) -> None:
        super().__init__()
        self.blobs = [Blob(name, name, "Input", tensor.numpy().copy(), ()) for name, tensor in inputs.items()]
        self._known = {id(tensor): (name, tensor) for name, tensor in inputs.items()}  # kept, so that ids stay unique

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        sources = tuple(self._known[id(one)][0] for one in tree_leaves((args, kwargs)) if id(one) in self._known)
        kind = getattr(func, "__name__", "call")
        if sources:
            for tensor in filter(torch.is_tensor, tree_leaves(args[0] if kind == "__setitem__" else result)):
                name = f"{kind}:{len(self.blobs)}"
                self._known[id(tensor)] = name, tensor
                self.blobs.append(Blob(name, name, kind, tensor.detach().numpy().copy(), sources))
        return result


class ValueCounter(TorchFunctionMode):
    """Counts the values in every call's results. A call itself takes as long as some thousand values."""

    count = 0

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        self.count += 2**13 + sum(
            one.numel() for one in tree_leaves(result) if torch.is_tensor(one) and one._base is None
        )
        # Attention's scores never show here, and a runtime holds them all: one for each pair, in each head of 32.
        if "attention" in getattr(func, "__name__", "") and args[1:]:
            self.count += args[0].numel() * max(args[1].shape[:-1]) // 32
        return result


class BatchStatistics(TorchFunctionMode):
    """While it is on, BatchNorm uses each input's own statistics, as in train mode."""

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.nn.functional.batch_norm and args[0].numel() > args[0].shape[1]:
            return func(args[0], None, None, **(kwargs or {}) | {"training": True})
        return func(*args, **(kwargs or {}))


def current_line() -> str:
    """The innermost line of the model's own code that is running."""
    frames = ((frame.f_code, line) for frame, line in traceback.walk_stack(None))
    return _innermost((code.co_filename, str(line), code.co_name) for code, line in frames) or "forward()"


def users_line(trace: str) -> str | None:
    """The innermost line of the model's own code in a stack trace, as either exporter writes one."""
    scripted = re.findall(r"^(.+)\((\d+)\): (\S+)$", trace, re.MULTILINE)
    return _innermost(scripted or re.findall(r'File "(.+)", line (\d+), in (\S+)', trace)[::-1])


def _innermost(frames: Iterable[tuple[str, str, str]]) -> str | None:
    not_the_models = (str(Path(torch.__file__).parent) + os.sep, str(Path(__file__).parents[2]) + os.sep, "<frozen")
    for file, line, function in frames:
        if not file.startswith(not_the_models):
            is_pickled = file.startswith("<")  # a class of `__main__` arrives without its file's name
            short = file.rpartition("site-packages/")[2] if "site-packages/" in file else os.path.relpath(file)
            short = os.path.basename(file) if short.startswith("..") else short  # a release may quote it
            return f"{f'{function}()' if is_pickled else short}, line {line}"
    return None
