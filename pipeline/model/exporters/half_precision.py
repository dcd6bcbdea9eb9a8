"""Running a model in float32 wherever its code asks for fp16 or bf16."""

import os
from collections.abc import Callable
from typing import Any, Self
from unittest.mock import patch

import torch
from torch.utils.weak import WeakIdKeyDictionary

from paritygate.pipeline.model.exporters.substitution import Substitution, is_exporting
from paritygate.pipeline.model.exporters.watching import current_line
from paritygate.pipeline.model.float_form import FloatForm

_HALVES = (torch.float16, torch.bfloat16)


class Widened(Substitution):
    """While it is on, casts to half precision give float32, half tensors are read as float32, and autocast is off."""

    def __init__(self, form: FloatForm) -> None:
        super().__init__()
        self._form, self._copies = form, WeakIdKeyDictionary()

    def __enter__(self) -> Self:
        def skip(autocast: Any) -> None:
            if autocast._enabled and autocast.device == "cpu":
                self._note()

        self._without_autocast = patch.multiple(torch.autocast, __enter__=skip, __exit__=lambda *_: False)
        self._without_autocast.start()
        super().__enter__()
        return self

    def __exit__(self, *error: Any) -> None:
        self._without_autocast.stop()
        super().__exit__(*error)

    def call(self, name: str, func: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
        if name == "view" and args[1:] and isinstance(args[1], torch.dtype):  # it reads bits, as of packed weights
            return func(*args)
        if name in ("half", "bfloat16") or (name == "type" and any(map(_names_half, args[1:]))):
            self._note()
            return self._widened(args[0]).float()
        return func(*map(self._widened, args), **{key: self._widened(one) for key, one in kwargs.items()})

    def _widened(self, value: Any) -> Any:
        if type(value) in (list, tuple):
            return type(value)(map(self._widened, value))
        dtype = value.dtype if isinstance(value, torch.Tensor) else value
        if not isinstance(dtype, torch.dtype) or dtype not in _HALVES:
            return value
        self._note()
        if dtype is value:
            return torch.float32
        if value not in self._copies and not is_exporting():  # one copy, so that what is written to it is kept
            self._copies[value] = value.float()
        return self._copies[value] if value in self._copies else value.float()

    def _note(self) -> None:
        if not self.is_needed:
            self.is_needed, self._form.half = True, os.path.basename(current_line())  # a release shows no folders


def _names_half(kind: Any) -> bool:
    """Whether it is a tensor type such as `torch.HalfTensor`, or the name of one."""
    return "HalfTensor" in str(kind) or "BFloat16Tensor" in str(kind)
