"""A model as exporters want it: tensors in, a tuple of tensors out."""

import dataclasses
import inspect
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext
from typing import Any, Self

import torch

from paritygate.pipeline._support.errors import UserError, some
from paritygate.pipeline.model.checkpoints.quantized import freeze_ranges
from paritygate.pipeline.model.checkpoints.scripted import widen_scripts
from paritygate.pipeline.model.exporters.fake_quantization import Unrounded
from paritygate.pipeline.model.exporters.given_noise import GivenNoise
from paritygate.pipeline.model.exporters.half_precision import Widened
from paritygate.pipeline.model.exporters.inverse_stft import RealIstft
from paritygate.pipeline.model.exporters.naming import require_same_order
from paritygate.pipeline.model.exporters.packed_sequences import ExportablePacking
from paritygate.pipeline.model.exporters.substitution import is_exporting
from paritygate.pipeline.model.float_form import FloatForm

SCOPE = "wrapped"  # the attribute's name, which exporters put before every node's


class Flat(torch.nn.Module):
    """Wraps a module so that it takes `inputs` by position and returns a flat tuple, whatever it returns itself.

    Any arguments after `inputs` are the noise for its random draws. With `selects`, `outputs` may be some of its own.
    It runs in its float form, and `float_form` says after the first run what that has changed.
    """

    def __init__(self, module: torch.nn.Module, inputs: list[str], outputs: list[str], selects: bool = False) -> None:
        super().__init__()
        self.wrapped = module
        self.training = False
        self._declared, self._count, self._selects = outputs, len(inputs), selects
        parameters = keyword_parameters(module)
        self._keywords = inputs if set(inputs) <= set(parameters) else None
        if not self._keywords:
            require_same_order("inputs", inputs, parameters, "forward() takes")
        self.float_form, self.istft = FloatForm(), RealIstft()
        if widen_scripts(module):
            self.float_form.half, self.float_form.has_original = "in its TorchScript", False
        freeze_ranges(module)
        self._unrounded = Unrounded(self.float_form)
        self._substitutions = [ExportablePacking(), self.istft, self._unrounded, Widened(self.float_form)]

    def train(self, mode: bool = True) -> Self:
        """The exporters switch modes, which an exported program refuses. The module is in eval mode already."""
        return self

    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return tuple(self.named(*inputs).values())

    @contextmanager
    def _substituting(self, inputs: tuple[torch.Tensor, ...]) -> Iterator[None]:
        self._unrounded.begin(inputs)
        with ExitStack() as modes:
            for mode in self._substitutions:
                modes.enter_context(mode)
            yield
        if not is_exporting():
            self._substitutions = [mode for mode in self._substitutions if mode.is_needed]

    def named(self, *inputs: torch.Tensor, as_given: bool = False) -> dict[str, torch.Tensor]:
        """The outputs by name. With `as_given`, those of the original and not of its float form."""
        own, noises = inputs[: self._count], inputs[self._count :]
        is_plain = as_given or not self._substitutions
        with nullcontext() if is_plain else self._substituting(inputs), GivenNoise(noises) if noises else nullcontext():
            by_name = dict(zip(self._keywords or (), own, strict=False))
            returned = self.wrapped(**by_name) if self._keywords else self.wrapped(*own)
        found, declared = dict(_leaves(returned, "")), self._declared
        if not found:
            raise UserError(
                f"The model returns {type(returned).__name__}, with no tensor. Wrap it so that it returns some."
            )
        if not declared:
            return found
        if all(name in found for name in declared) and (self._selects or len(declared) == len(found)):
            return {name: found[name] for name in declared}
        if len(declared) != len(found):
            shapes = some([f"{name} {list(tensor.shape)}" for name, tensor in found.items()], 12)
            raise UserError(
                f"`outputs` names {len(declared)}, but the model returns {len(found)}: {shapes}. "
                "Name them all in order, or wrap the model, as `prepare` can, so that it returns fewer."
            )
        require_same_order("outputs", declared, list(found), "the model returns")
        return dict(zip(declared, found.values(), strict=True))


def keyword_parameters(module: torch.nn.Module) -> list[str]:
    """The names that `forward` takes by keyword. A traced or exported module has none."""
    if isinstance(module, torch.jit.ScriptModule | torch.fx.GraphModule):
        return []
    parameters = inspect.signature(module.forward).parameters.values()
    return [one.name for one in parameters if one.kind in (one.POSITIONAL_OR_KEYWORD, one.KEYWORD_ONLY)]


def _leaves(value: Any, name: str) -> Iterator[tuple[str, torch.Tensor]]:
    if isinstance(value, torch.Tensor):
        yield name or "output", value
    elif isinstance(value, Mapping):
        for key, item in value.items():
            yield from _leaves(item, f"{name}_{key}" if name else str(key))
    elif hasattr(value, "_asdict"):
        yield from _leaves(value._asdict(), name)
    elif dataclasses.is_dataclass(value):
        yield from _leaves(vars(value), name)
    elif isinstance(value, list | tuple):
        for position, item in enumerate(value):
            yield from _leaves(item, f"{name or 'output'}_{position}")
