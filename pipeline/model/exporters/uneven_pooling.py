"""Adaptive average pooling whose windows differ in size, as in PSPNet's pyramid.

torch 2.14's TorchScript exporter refuses it. This keeps such a model with that exporter, whose graphs convert best.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode


class PoolingAsProducts(TorchFunctionMode):
    """While it is on, such a pool is one matrix product per axis. That freezes the input's size."""

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.nn.functional.adaptive_avg_pool2d and len(args) == 2:
            values, wanted = args
            before = [int(length) for length in values.shape[-2:]]
            pair = wanted if isinstance(wanted, tuple | list) else (wanted, wanted)
            after = [old if new is None else int(new) for old, new in zip(before, pair, strict=True)]
            if any(old % new for old, new in zip(before, after, strict=True)):
                for axis in 1, 0:
                    values = (values @ _averages(before[axis], after[axis])).transpose(-1, -2)
                return values
        return func(*args, **(kwargs or {}))


def _averages(old: int, new: int) -> torch.Tensor:
    cells, windows = np.ogrid[:old, :new]
    inside = (cells >= windows * old // new) & (cells < -(-(windows + 1) * old // new))
    return torch.tensor(inside / inside.sum(0), dtype=torch.float32)
