"""Errors for an output whose shape does not fit what its settings say."""

from paritygate.pipeline._support.errors import UserError


def misfit(name: str, shape: tuple[int, ...], problem: str) -> UserError:
    return UserError(f'Output "{name}" of shape {list(shape)} {problem}. Correct outputs.{name}.')


def chosen_axis(name: str, shape: tuple[int, ...], stated: int | None, default: int) -> int:
    """The axis that the user has stated, or else the default, counted from the front."""
    axis = default if stated is None else stated
    if not -len(shape) <= axis < len(shape):
        raise misfit(name, shape, f"has no axis {axis}")
    return axis % len(shape)
