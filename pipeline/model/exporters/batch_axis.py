"""Finding out, by running the model, whether its samples have a batch axis."""

from collections.abc import Callable, Collection, Sequence
from itertools import combinations
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from paritygate.pipeline._support.arrays import Arrays
from paritygate.pipeline.data.in_memory import Reading
from paritygate.pipeline.model.exporters.flat import Flat

_MAX_COMBINED_INPUTS = 3  # of more inputs, only none and all are tried


def readings(module: torch.nn.Module, sample: Arrays, names: Sequence[str]) -> list[Reading]:
    """Runs the sample as it is, and with a batch axis added to some of the inputs `names`. Returns each that works."""
    counts = range(len(names) + 1) if len(names) <= _MAX_COMBINED_INPUTS else (0, len(names))
    found = []
    for lacking in (chosen for count in counts for chosen in combinations(names, count)):
        inputs = [torch.tensor(one[None] if name in lacking else one, device="cpu") for name, one in sample.items()]
        with torch.no_grad(), torch.random.fork_rng(devices=[]), _Unbatched() as watcher:
            torch.default_generator.manual_seed(0)
            try:
                outputs = Flat(module, list(sample), [])(*inputs)
            except Exception:  # the model does not take this reading; if it takes none, the export says why
                continue
        found.append(Reading(lacking, watcher.count, [one.detach().float().numpy().ravel() for one in outputs]))
    return found


class _Unbatched(TorchFunctionMode):
    """Counts the convolutions whose input has no batch axis, which PyTorch accepts."""

    count = 0

    def __torch_function__(
        self, func: Callable[..., Any], types: Collection[type], args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        if getattr(func, "__name__", "").startswith("conv") and len(args) > 1 and all(map(torch.is_tensor, args[:2])):
            self.count += args[0].ndim < args[1].ndim
        return func(*args, **(kwargs or {}))
