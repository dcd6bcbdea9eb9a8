"""Watching PyTorch run a model, call by call, for the diagnosis."""

import os
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from paritygate.pipeline.devices.blobs import Blob

_READS = {"__bool__", "__int__", "__float__", "__index__", "item", "tolist", "numpy", "is_nonzero", "equal", "allclose"}


class Watcher(TorchFunctionMode):
    """Records every tensor that depends on the inputs, and each value that Python reads out of one."""

    def __init__(self, inputs: dict[str, torch.Tensor]) -> None:
        super().__init__()
        self.blobs = [Blob(name, name, "Input", tensor.numpy().copy(), ()) for name, tensor in inputs.items()]
        self.escapes: list[tuple[str, str]] = []
        self._known = {id(tensor): (name, tensor) for name, tensor in inputs.items()}  # kept, so that ids stay unique

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        sources = tuple(self._known[id(one)][0] for one in tree_leaves((args, kwargs)) if id(one) in self._known)
        kind = getattr(func, "__name__", "call")
        if sources and kind in _READS:
            self.escapes.append((_caller(), " ".join(str(result).split())[:40]))
        elif sources:
            for tensor in filter(torch.is_tensor, tree_leaves(args[0] if kind == "__setitem__" else result)):
                name = f"{kind}:{len(self.blobs)}"
                self._known[id(tensor)] = name, tensor
                self.blobs.append(Blob(name, name, kind, tensor.detach().numpy().copy(), sources))
        return result


class OwnStatistics(TorchFunctionMode):
    """While it is on, BatchNorm uses each input's own statistics, as in train mode."""

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.nn.functional.batch_norm and args[0].numel() > args[0].shape[1]:
            return func(args[0], None, None, **(kwargs or {}) | {"training": True})
        return func(*args, **(kwargs or {}))


def _caller() -> str:
    inside = (str(Path(torch.__file__).parent), __file__)
    frame = next(frame for frame in reversed(traceback.extract_stack()) if not frame.filename.startswith(inside))
    is_pickled = frame.filename.startswith("<")  # a class of `__main__` arrives without its file's name
    return f"{f'{frame.name}()' if is_pickled else os.path.relpath(frame.filename)}, line {frame.lineno},"
