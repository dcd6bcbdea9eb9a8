"""Pairing the names in the settings with a model's own."""

from paritygate.pipeline._support.errors import UserError, some


def require_same_order(key: str, declared: list[str], own: list[str], whose: str) -> None:
    """Raises UserError if pairing the names by position would give one of the model's own names to another tensor."""
    for name, paired_with in zip(declared, own, strict=False):
        if name in own and name != paired_with:
            raise UserError(
                f"`{key}` names {some(declared)}, but {whose} {some(own)}. Taken in order, `{name}` would stand for "
                f"`{paired_with}`. Use the model's own names, or list yours in its order."
            )
