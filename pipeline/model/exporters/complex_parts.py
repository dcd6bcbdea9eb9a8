"""The usual operations on a complex spectrum, computed on its real and imaginary parts."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch


class Parts(NamedTuple):
    """Both are tensors of one shape, or both are numbers."""

    real: Any
    imag: Any


def _parts(value: Any) -> Parts:
    return value if isinstance(value, Parts) else Parts(value, 0)


def _times(one: Any, other: Any) -> Parts:
    if not isinstance(one, Parts) or not isinstance(other, Parts):
        factor, parts = (other, one) if isinstance(one, Parts) else (one, other)
        return Parts(parts.real * factor, parts.imag * factor)
    return Parts(one.real * other.real - one.imag * other.imag, one.real * other.imag + one.imag * other.real)


def _over(one: Any, other: Any) -> Parts:
    if isinstance(other, Parts):
        one, other = _times(one, Parts(other.real, -other.imag)), _power(other)
    return Parts(one.real / other, one.imag / other)


def _plus(one: Any, other: Any) -> Parts:
    one, other = _parts(one), _parts(other)
    return _broadcast(one.real + other.real, one.imag + other.imag)


def _broadcast(real: Any, imag: Any) -> Parts:
    is_same = torch.is_tensor(imag) and real.shape == imag.shape
    return Parts(real, imag) if is_same else Parts(real + imag * 0, imag + real * 0)


def _power(one: Parts) -> Any:
    return one.real * one.real + one.imag * one.imag


def _polar(size: Any, angle: Any) -> Parts:
    return Parts(size * angle.cos(), size * angle.sin())


_FROM_REAL: dict[str, Callable[..., Parts]] = {
    "complex": _broadcast,
    "polar": _polar,
    "view_as_complex": lambda pairs: Parts(pairs[..., 0], pairs[..., 1]),
}
_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "add": _plus,
    "sub": lambda one, other: _plus(one, _times(other, Parts(-1, 0)) if isinstance(other, Parts) else -other),
    "mul": _times,
    "div": _over,
    "exp": lambda one: _polar(one.real.exp(), one.imag),
    "conj": lambda one: Parts(one.real, -one.imag),
    "real": lambda one: one.real,
    "imag": lambda one: one.imag,
    "abs": lambda one: _power(one).sqrt(),
    "angle": lambda one: torch.atan2(one.imag, one.real),
    "view_as_real": lambda one: torch.stack(tuple(one), -1),
}
_ALIASES = {"radd": "add", "rmul": "mul", "truediv": "div"}
_ON_EACH_PART: tuple[str, ...] = ("getitem", "reshape", "view", "transpose", "permute", "mT", "squeeze", "unsqueeze")
_ON_EACH_PART += ("flatten", "unflatten", "contiguous", "clone", "detach", "expand", "narrow", "select", "flip")
_ON_EACH_PART += ("roll", "neg", "sum", "mean", "cat", "concat", "stack", "chunk", "split", "unbind", "shape", "size")


def of_parts(name: str, func: Callable[..., Any], args: list[Any], kwargs: dict[str, Any]) -> Any:
    """The result of PyTorch's function of that name, with Parts for each complex value. None if that is not known."""
    name = _ALIASES.get(name := name.strip("_"), name)
    listed = args[0] if args and type(args[0]) in (list, tuple) else args
    if any(torch.is_tensor(one) and one.is_complex() for one in listed):
        return None
    if name in _FROM_REAL and not kwargs:
        return _FROM_REAL[name](*args)
    if not any(isinstance(one, Parts) for one in listed):
        return None
    if name in _ARITHMETIC and not kwargs:
        return _ARITHMETIC[name](*args)
    if name not in _ON_EACH_PART or (listed is not args and not all(isinstance(one, Parts) for one in listed)):
        return None
    sides = args[0] if listed is args else zip(*listed, strict=True)
    real, imag = (func(side, *args[1:], **kwargs) for side in sides)
    if name in ("shape", "size"):
        return real
    return Parts(real, imag) if torch.is_tensor(real) else list(map(Parts, real, imag))
