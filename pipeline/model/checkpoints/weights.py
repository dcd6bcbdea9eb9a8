"""Loading a state dict strictly. Every later stage would agree with a half-loaded reference."""

import hashlib
import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

import torch

from paritygate.pipeline._support.errors import UserError, some
from paritygate.pipeline.model.checkpoints.quantized import fake_quantizers, require_unconverted

Weights = Mapping[str, torch.Tensor]
_COMPILED = re.compile(r"(^|(?<=\.))_orig_mod\.")
_COUNTER = "num_batches_tracked"  # BatchNorm's, which has no effect in eval mode and which a frozen one lacks


def load_weights(module: torch.nn.Module, weights: Weights, path: Path, prefix: str | None) -> None:
    """Loads the weights into the module. It raises UserError, by name, for any that is missing, extra or misshapen."""
    require_unconverted(weights)
    expected = module.state_dict()
    stored = {_COMPILED.sub("", name): tensor for name, tensor in weights.items()}
    if prefix:
        start = prefix.rstrip(".") + "."
        if not any(name.startswith(start) for name in stored):
            found = sorted({name.partition(".")[0] for name in stored})
            raise UserError(f"{path} has no entry or prefix `{prefix}`. Its keys start with: {some(found)}.")
        stored = {name.removeprefix(start): tensor for name, tensor in stored.items() if name.startswith(start)}
    common = _prefix(stored, expected, path)
    outside = [name for name in stored if not name.startswith(common)]
    stored = {name.removeprefix(common): tensor for name, tensor in stored.items() if name.startswith(common)}
    problems = _problems(module, stored, outside)
    if problems:
        fix = "Check `build` and `build_args`."
        if outside:
            fix += f" To use only the keys under `{common}`, set weights_key: {common.rstrip('.')}"
        raise UserError(f"{path} does not fit the model." + "".join(f"\n  {line}" for line in [*problems, fix]))
    module.load_state_dict(stored, strict=False)


def _prefix(stored: Weights, expected: Weights, path: Path) -> str:
    """The prefix that a wrapper such as DataParallel or a LightningModule has put before every key."""
    votes = Counter(
        name[:start]
        for name in stored
        for start in [0, *(dot.end() for dot in re.finditer(r"\.", name))]
        if name[start:] in expected
    )
    if not votes or stored.keys() == expected.keys():
        return ""
    best = [prefix for prefix, count in votes.items() if count == max(votes.values())]
    if len(best) > 1 and "" not in best:
        choices = some([prefix.rstrip(".") for prefix in best])
        raise UserError(f"{path} holds several sets of weights. Set `weights_key` to one of: {choices}.")
    return min(best, key=len)


def _problems(module: torch.nn.Module, stored: Weights, outside: list[str]) -> list[str]:
    expected = module.state_dict()
    loaded = {expected[name].data_ptr() for name in stored if name in expected}
    derived = dict(module.named_buffers()).keys() - expected.keys()  # older versions of a model saved these too
    missing = [
        name
        for name, tensor in expected.items()
        # Tied weights are stored once.
        if name not in stored and tensor.data_ptr() not in loaded and not name.endswith(_COUNTER)
    ]
    extra = [name for name in stored if name not in expected and name not in derived] + outside
    extra = [name for name in extra if not name.endswith(_COUNTER)]
    resized = tuple(f"{name}." for name, _ in fake_quantizers(module))  # they take their shapes from the file
    misshapen = [
        f"{name} is {list(tensor.shape)} in the file and {list(expected[name].shape)} in the model"
        for name, tensor in stored.items()
        if name in expected and not torch.nn.parameter.is_lazy(expected[name]) and tensor.shape != expected[name].shape
        if not name.startswith(resized) or name in dict(module.named_parameters())
    ]
    if missing and not outside and _contents(expected, missing) == _contents(stored, extra):
        missing = extra = []  # `build` loaded this very file under new names, as transformers' from_pretrained does
    groups = {"Missing from the file": missing, "Not in the model": extra, "Shapes differ": misshapen}
    return [f"{title}: {some(names)}" for title, names in groups.items() if names]


def _contents(weights: Weights, names: list[str]) -> list[bytes]:
    tensors = [weights[name] for name in names if not torch.nn.parameter.is_lazy(weights[name])]
    return sorted(hashlib.sha256(tensor.detach().float().numpy().tobytes()).digest() for tensor in tensors)
