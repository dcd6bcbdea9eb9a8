"""Making a PyTorch model take its random draws from inputs, without a change to its code."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from paritygate.pipeline._support.errors import UserError

Draw = tuple[str, tuple[int, ...]]  # "normal" or "uniform", and the shape


class GivenNoise(TorchFunctionMode):
    """While it is on, each random draw returns the next of `noises`, or its first values if that is larger.

    Without `noises`, the draws stay random and are listed in `draws`.
    """

    def __init__(self, noises: Sequence[torch.Tensor] | None = None) -> None:
        super().__init__()
        self._noises, self.draws = None if noises is None else iter(noises), list[Draw]()

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(func, "__name__", "").partition(".")[0], kwargs or {}
        kind = "normal" if name.startswith(("randn", "normal")) else "uniform"
        if name in ("randn_like", "rand_like"):
            return self._draw(kind, (args[0] if args else kwargs["input"]).shape)
        if name in ("randn", "rand"):
            size = kwargs.get("size") or args
            return self._draw(kind, size[0] if isinstance(size[0], Sequence) else size)
        if name == "normal":
            given = dict(zip(("mean", "std", "size"), args, strict=False)) | kwargs
            mean, std = given.get("mean", 0.0), given.get("std", 1.0)
            return mean + std * self._draw(kind, given.get("size") or (mean + std).shape)
        if name in ("normal_", "uniform_"):
            keys = ("mean", "std") if kind == "normal" else ("from", "to")
            given = dict(zip(keys, args[1:], strict=False)) | kwargs
            first, second = given.get(keys[0], 0.0), given.get(keys[1], 1.0)
            return args[0].copy_(first + (second - first * (kind == "uniform")) * self._draw(kind, args[0].shape))
        if name == "bernoulli" and len(args) == 1 and "p" not in kwargs:
            return (self._draw(kind, args[0].shape) < args[0]).to(args[0].dtype)
        return func(*args, **kwargs)

    def _draw(self, kind: str, shape: Sequence[Any]) -> torch.Tensor:
        if self._noises is None:
            self.draws.append((kind, tuple(shape)))
            return (torch.randn if kind == "normal" else torch.rand)(tuple(shape))
        if (noise := next(self._noises, None)) is None:
            raise UserError("The model makes more random draws on some runs than on others. Pass it its noise instead.")
        if tuple(noise.shape) == tuple(shape):
            return noise
        return noise.reshape(-1)[: math.prod(shape)].reshape(tuple(shape))
