"""Pairing the names in the settings with a model's own."""

from paritygate.pipeline._support.errors import UserError, some


def require_own_places(key: str, declared: list[str], own: list[str], whose: str) -> None:
    """Names that are not all the model's are paired by position. One that is the model's must then be in its place."""
    for name, at_its_place in zip(declared, own, strict=False):
        if name in own and name != at_its_place:
            raise UserError(
                f"`{key}` names {some(declared)}, but {whose} {some(own)}. Taken in order, `{name}` would stand for "
                f"`{at_its_place}`. Use the model's own names, or list yours in its order."
            )
