"""PyTorch's quantised modules: those from quantisation-aware training are taken, and converted ones are refused."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import torch

from paritygate.pipeline._support.errors import UserError

CONVERTED = (
    "It is quantised already, to PyTorch's integer kernels, which no converter reads. Give the model as it was before "
    "`convert` or `quantize_dynamic`, in float or from `prepare_qat`, and set `precision: int8` on the target."
)


def require_unconverted(weights: Mapping[str, Any]) -> None:
    """Raises UserError for the state dict of a module that computes in integers."""
    for name, value in weights.items():
        if "_packed_params" in name or "_all_weight_values" in name or getattr(value, "is_quantized", False):
            raise UserError(f"The model has integer weights ({name}). {CONVERTED}")


def fake_quantizers(module: torch.nn.Module) -> Iterator[tuple[str, Any]]:
    """Its FakeQuantize modules of any kind, by name."""
    return ((name, one) for name, one in module.named_modules() if hasattr(one, "fake_quant_enabled"))


def freeze_ranges(module: torch.nn.Module) -> None:
    """Switches the observers off, which eval() does not do. It raises UserError if one has yet to see any data."""
    for name, one in fake_quantizers(module):
        seen = getattr(getattr(one, "activation_post_process", None), "min_val", None)
        if not (switch := getattr(one, "static_enabled", getattr(one, "observer_enabled", None))):
            continue
        if seen is not None and one.fake_quant_enabled and not (seen.numel() and seen.isfinite().all()):
            one.register_forward_pre_hook(partial(_refuse_unobserved, name))  # a module that is never called may stay
        switch.zero_()


def _refuse_unobserved(name: str, *_: Any) -> None:
    raise UserError(
        f"The model is prepared for quantisation, but {name} has no range yet. "
        "Train the model or run it on some samples first, or give the float model."
    )
