"""The base of the modes that replace some of a model's calls as it runs, without a change to its code."""

from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode


class Substitution(TorchFunctionMode):
    """It is on for a model's first run, and for later ones only if it has set `is_needed`."""

    is_needed = False

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if torch.compiler.is_dynamo_compiling():  # as inside torch.cond, where it would have to compile this mode too
            return func(*args, **(kwargs or {}))
        name = getattr(func, "__name__", "").partition(".")[0]  # an exported program calls `name.overload`
        if name == "__get__":  # a property, such as `shape`
            name = getattr(func.__self__, "__name__", name)  # type: ignore[attr-defined]
        return self.call(name, func, args, kwargs or {})

    def call(self, name: str, func: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
        """The result that the model gets for one call."""
        raise NotImplementedError


def is_exporting() -> bool:
    """Whether the model is being traced or exported, and not just run."""
    return bool(torch._C._is_tracing() or torch.compiler.is_compiling())
