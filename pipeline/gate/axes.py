"""Which axis of an output holds its classes, and the error for a shape that does not fit its settings."""

from paritygate.pipeline._support.errors import UserError
from paritygate.schemas.params import Output


def misfit(name: str, shape: tuple[int, ...], problem: str) -> UserError:
    return UserError(f'Output "{name}" of shape {list(shape)} {problem}. Correct outputs.{name}.')


def chosen_axis(name: str, shape: tuple[int, ...], stated: int | None, default: int) -> int:
    """The axis that the user has stated, or else the default, counted from the front."""
    axis = default if stated is None else stated
    if not -len(shape) <= axis < len(shape):
        raise misfit(name, shape, f"has no axis {axis}")
    return axis % len(shape)


def class_axis(name: str, settings: Output, shape: tuple[int, ...]) -> int:
    """The stated axis, or else the last that offers a choice, as in [1, 1000, 1, 1]."""
    return chosen_axis(name, shape, settings.axis, max((at for at, one in enumerate(shape) if one > 1), default=-1))


def mask_axis(name: str, settings: Output, shape: tuple[int, ...]) -> int:
    return chosen_axis(name, shape, settings.axis, 1 if len(shape) > 3 else 0)
