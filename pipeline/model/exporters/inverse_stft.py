"""Exporting `torch.istft` as a transposed convolution. Neither of torch 2.14's exporters writes a valid graph for it.

The complex tensors that lead to it are computed a second time as real and imaginary parts. The exporter then drops
the complex ones as unused. The reference is left as it is, so the gate checks all this against PyTorch's own istft.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from torch.utils.weak import WeakIdKeyDictionary

from paritygate.pipeline.model.exporters.complex_parts import Parts, of_parts
from paritygate.pipeline.model.exporters.substitution import Substitution, is_exporting
from paritygate.pipeline.model.exporters.watching import current_line

_TINY = 1e-11  # PyTorch refuses an envelope below this


class RealIstft(Substitution):
    """While it is on, an exporter sees `istft`, and the complex arithmetic before it, as real operators."""

    line: str | None = None  # that calls istft
    has_unknown_input = False  # it is left to an exporter to write the complex operations before istft

    def __init__(self) -> None:
        super().__init__()
        self._known = WeakIdKeyDictionary()

    def call(self, name: str, func: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
        if name == "istft" and not self.is_needed:
            self.is_needed, self.line = True, current_line()
        if not is_exporting():
            return func(*args, **kwargs)
        if name == "istft" and not kwargs.get("return_complex"):
            spectrum = args[0] if args else kwargs.pop("input")
            parts = self._parts(spectrum)
            self.has_unknown_input |= not isinstance(parts, Parts)
            return _istft(
                parts if isinstance(parts, Parts) else Parts(spectrum.real, spectrum.imag), *args[1:], **kwargs
            )
        result = func(*args, **kwargs)
        if name == "stft" and result.is_complex() and not args[0].is_complex():
            other = _stft(*args, **kwargs)
        else:
            other = of_parts(name, func, [self._parts(one) for one in args], kwargs)
        if isinstance(other, Parts):
            self._known[result] = other, result._version
        elif name in ("chunk", "split", "unbind") and other is not None:
            self._known.update((one, (parts, one._version)) for one, parts in zip(result, other, strict=True))
        elif other is not None:
            return other
        return result

    def _parts(self, value: Any) -> Any:
        if type(value) in (list, tuple):
            return type(value)(map(self._parts, value))
        if isinstance(value, complex):
            return Parts(value.real, value.imag)
        parts, version = self._known.get(value, (None, None)) if isinstance(value, Tensor) else (None, None)
        return parts if parts and version == value._version else value  # a write in place leaves the parts behind


def _window(n_fft: int, win_length: int | None, window: Tensor | None) -> Tensor:
    width = win_length or n_fft
    window = torch.ones(width) if window is None else window
    return window if width == n_fft else F.pad(window, ((n_fft - width) // 2, (n_fft - width + 1) // 2))


def _waves(n_fft: int, bins: int, gains: Any) -> Tensor:
    """The kernel of a convolution: each bin's cosine, and then each bin's negative sine, times that bin's gain."""
    waves = np.fft.fft(np.eye(n_fft)[:bins]) * np.reshape(gains, (-1, 1))
    return torch.tensor(np.concatenate([waves.real, waves.imag])[:, None], dtype=torch.float32)


def _istft(
    spectrum: Parts,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    normalized: bool = False,
    onesided: bool | None = None,
    length: Any = None,
    return_complex: bool = False,
) -> Tensor:
    n_fft = int(n_fft)
    hop, window, bins = int(hop_length or n_fft // 4), _window(n_fft, win_length, window), n_fft // 2 + 1
    halves = [one if one.ndim == 3 else one[None] for one in spectrum]
    rows = torch.cat([one if onesided is not False else one[:, :bins] for one in halves], 1)
    counts = np.where(2 * np.arange(bins) % n_fft, 2, 1)  # all but the first and the middle bin have a mirror image
    kernel = _waves(n_fft, bins, counts / (math.sqrt(n_fft) if normalized else n_fft)) * window
    signal = F.conv_transpose1d(rows, kernel, stride=hop)
    ones = rows[:, :1].clamp(1, 1)  # ncnn can make no tensor from a dynamic length
    envelope = F.conv_transpose1d(ones, (window * window).reshape(1, 1, -1), stride=hop)
    start = n_fft // 2 if center else 0
    if length is None:
        signal = (signal[..., start : -start or None] / envelope[..., start : -start or None]).squeeze(1)
    else:  # zeros make up for missing frames
        signal = F.pad(signal[..., start:] / envelope[..., start:].clamp(min=_TINY), (0, length))[..., :length].squeeze(
            1
        )
    return signal if spectrum.real.ndim == 3 else signal[0]


def _stft(
    signal: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    pad_mode: str = "reflect",
    normalized: bool = False,
    onesided: bool | None = None,
    return_complex: bool | None = None,
    align_to_window: bool | None = None,
) -> Parts | None:
    if align_to_window:
        return None
    n_fft = int(n_fft)
    bins, rows = (
        n_fft if onesided is False else n_fft // 2 + 1,
        signal[:, None] if signal.ndim == 2 else signal[None, None],
    )
    rows = F.pad(rows, (n_fft // 2, n_fft // 2), pad_mode) if center else rows
    kernel = _waves(n_fft, bins, 1 / math.sqrt(n_fft) if normalized else 1) * _window(n_fft, win_length, window)
    both = F.conv1d(rows, kernel, stride=int(hop_length or n_fft // 4))
    return Parts(*(one if signal.ndim == 2 else one[0] for one in (both[:, :bins], both[:, bins:])))
