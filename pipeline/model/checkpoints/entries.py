"""Finding the sets of weights, and the modules, inside a loaded checkpoint."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from paritygate.pipeline._support.errors import UserError, some
from paritygate.pipeline.model.checkpoints.safe_pickle import Placeholder

_TRAINING_STATE = re.compile(r"optim|sched|scaler|callbacks|loops|rng|random|metric|hyper_param", re.IGNORECASE)
_MAX_DEPTH = 4


def is_module(value: Any) -> bool:
    return isinstance(value, torch.nn.Module) or (isinstance(value, Placeholder) and value.is_module)


def find_entries(value: Any, key: str = "", depth: int = 0) -> dict[str, Any]:
    """Modules and state dicts by dotted key; the key of the file as a whole is empty."""
    if is_module(value):
        return {key: value}
    if isinstance(value, list | tuple):
        value = {str(position): item for position, item in enumerate(value) if not torch.is_tensor(item)}
    if not isinstance(value, Mapping) or depth > _MAX_DEPTH:
        return {}
    nested: dict[str, Any] = {}
    for name, item in value.items():
        if isinstance(name, str) and not _TRAINING_STATE.search(name):
            nested |= find_entries(item, f"{key}.{name}" if key else name, depth + 1)
    tensors = {name: item for name, item in value.items() if isinstance(name, str) and torch.is_tensor(item)}
    # A loss or a step count saved as a tensor is not a set of weights.
    has_weights = any("." in name or name == "weight" or (not nested and t.ndim > 0) for name, t in tensors.items())
    if not has_weights:
        return nested
    return {key: value if len(tensors) == len(value) else tensors} | nested


def choose_entry(loaded: Any, path: Path, weights_key: str | None) -> tuple[Any, str | None]:
    """The state dict or module that `weights_key` names, and the rest of that key as a prefix inside it."""
    entries = find_entries(loaded)
    if not entries:
        holds = "a lone tensor" if torch.is_tensor(loaded) else "no weights"
        raise UserError(f"{path} holds {holds}. Save the model with torch.save(model.state_dict(), path).")
    if weights_key:
        inside = [key for key in entries if key == weights_key or key.startswith(f"{weights_key}.")]
        if len(inside) == 1:
            return entries[inside[0]], None
        for key, entry in entries.items():
            if weights_key.startswith(f"{key}.") and not is_module(entry):
                return entry, weights_key.removeprefix(f"{key}.")
    if len(entries) == 1 and not (weights_key and is_module(next(iter(entries.values())))):
        return next(iter(entries.values())), weights_key
    problem = f"has no entry `{weights_key}`" if weights_key else "holds several sets of weights"
    raise UserError(f"{path} {problem}. Set `weights_key` to one of: {some(list(entries))}.")
