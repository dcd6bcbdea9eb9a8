"""Running a model from quantisation-aware training in its float form."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch.utils._pytree import tree_leaves
from torch.utils.weak import WeakIdKeyDictionary

from paritygate.pipeline._support.errors import UserError
from paritygate.pipeline.model.checkpoints.quantized import CONVERTED
from paritygate.pipeline.model.exporters.substitution import Substitution, is_exporting
from paritygate.pipeline.model.float_form import FloatForm

_FUSED = "fused_moving_avg_obs_fake_quant"
_ARGUMENTS = {
    "fake_quantize_per_tensor_affine": "input scale zero_point quant_min quant_max",
    "fake_quantize_per_channel_affine": "input scale zero_point axis quant_min quant_max",
    "_fake_quantize_learnable_per_tensor_affine": "input scale zero_point quant_min quant_max",
    "_fake_quantize_learnable_per_channel_affine": "input scale zero_point axis quant_min quant_max",
    _FUSED: "input observer_on fake_quant_on running_min running_max scale zero_point averaging_const "
    "quant_min quant_max ch_axis per_row_fake_quant symmetric_quant",
}


class Unrounded(Substitution):
    """While it is on, fake quantisation clips an activation to its range, and rounds only weights."""

    def __init__(self, form: FloatForm) -> None:
        super().__init__()
        self._form, self._activations, self._is_on = form, WeakIdKeyDictionary(), list[bool]()

    def begin(self, inputs: Iterable[torch.Tensor]) -> None:
        """Starts a run. All that is computed from `inputs` is an activation."""
        self._activations.update((one, True) for one in inputs)
        self._is_on, self._was_on = [], iter(self._is_on)

    def call(self, name: str, func: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
        if name.startswith("quantize_per_"):
            raise UserError(f"The model calls {name}. {CONVERTED}")
        if name in _ARGUMENTS:
            result = self._unrounded(name, func, dict(zip(_ARGUMENTS[name].split(), args, strict=False)) | kwargs)
        else:
            result = func(*args, **kwargs)
        if any(torch.is_tensor(one) and one in self._activations for one in tree_leaves((args, kwargs))):
            made = tree_leaves(args[0] if name == "__setitem__" else result)
            self._activations.update((one, True) for one in made if torch.is_tensor(one))
        return result

    def _unrounded(self, name: str, func: Callable[..., Any], given: dict[str, Any]) -> torch.Tensor:
        self.is_needed, values, axis = True, given["input"], given.get("axis")
        if name == _FUSED:
            # An exporter cannot read the switch, so it is as in the run before.
            self._is_on.append(next(self._was_on, True) if is_exporting() else bool(given["fake_quant_on"]))
            if not self._is_on[-1]:
                return values
            if not is_exporting():  # the call brings its scale up to date with the observed range
                func(*(given | {"observer_on": torch.zeros_like(given["observer_on"])}).values())
            axis = given["ch_axis"] if given.get("per_row_fake_quant") else None
        self._form.is_quantized = True
        shape = [] if axis is None else [-1, *[1] * (values.ndim - 1 - axis % values.ndim)]
        scale, zero = (
            one.float().reshape(shape) if torch.is_tensor(one) else one for one in (given["scale"], given["zero_point"])
        )
        least, most = given["quant_min"], given["quant_max"]
        if "learnable" in name:
            zero = zero.round().clamp(least, most)
        if values not in self._activations:
            return (values * (1 / scale)).round().clamp(least - zero, most - zero) * scale
        self._form.note_rounding(most - least + 1)
        return values.clamp((least - zero) * scale, (most - zero) * scale)
