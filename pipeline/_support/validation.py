"""Turning pydantic's errors into one line for each wrong key, with its fix."""

from typing import Any, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from paritygate.pipeline._support.errors import UserError, choose_from
from paritygate.pipeline._support.files import SchemaT
from paritygate.schemas.params import CALLABLE_PATTERN, NAME_PATTERN

_PATTERN_FIXES = {
    NAME_PATTERN: "a name starts with a letter, followed by letters, digits, `_`, `.` or `-`",
    CALLABLE_PATTERN: "write it as module:function or path.py:function",
}


def explain(error: ValidationError, root: type[BaseModel]) -> list[str]:
    """One `key: fix` line for each wrong key. Of a union's errors it keeps the deepest, which is the one meant."""
    found: dict[str, str] = {}
    # Of a union's alternatives, the one whose type fits has the error that tells what is wrong.
    for detail in sorted(error.errors(), key=lambda detail: detail["type"].endswith("_type")):
        keys, owner = _follow(detail["loc"], root)
        found.setdefault(".".join(keys), _fix(detail, keys, owner))
    deepest = [key for key in found if not any(other.startswith(f"{key}.") for other in found)]
    return [f"{key}: {found[key]}" if key else found[key] for key in deepest]


def _follow(location: tuple[int | str, ...], root: type[BaseModel]) -> tuple[list[str], type[BaseModel]]:
    """The user's keys, without pydantic's labels for union members, and the schema that holds the last of them."""
    keys: list[str] = []
    owner = root
    options: list[Any] = [root]
    for position, part in enumerate(location):
        model = next((one for one in options if isinstance(one, type) and issubclass(one, BaseModel)), None)
        container = next((one for one in options if get_origin(one) in (dict, list, tuple)), None)
        is_last = position == len(location) - 1
        if model and (part in model.model_fields or (is_last and len(options) == 1)):
            owner, field = model, model.model_fields.get(str(part))
            options = _alternatives(field.annotation) if field else []
        elif model and part == model.__name__:
            options = [model]
            continue
        elif container and (isinstance(part, int) or get_origin(container) is dict):
            options = _alternatives(get_args(container)[-1])
        else:
            continue
        keys.append(str(part))
    return keys, owner


def _alternatives(annotation: Any) -> list[Any]:
    if get_origin(annotation) in (None, dict, list, tuple):
        return [] if annotation is type(None) else [annotation]
    return [one for argument in get_args(annotation) for one in _alternatives(argument)]


def _fix(detail: ErrorDetails, keys: list[str], owner: type[BaseModel]) -> str:
    if detail["type"] == "extra_forbidden":
        return f"unknown key. {choose_from(keys[-1], owner.model_fields)}"
    if detail["type"] == "missing":
        field = owner.model_fields.get(keys[-1])
        return f"this key is required. {field.description or '' if field else ''}".strip()
    given = repr(detail["input"])[:60]
    if pattern := _PATTERN_FIXES.get(str(detail.get("ctx", {}).get("pattern"))):
        return f"{given} is not valid: {pattern}."
    if detail["loc"][-1:] == ("[key]",):
        return f"{given} is not valid: {_PATTERN_FIXES[NAME_PATTERN]}."
    if detail["type"] in ("model_type", "dict_type"):
        return f"{given} is not valid: write keys and values here, or {{}} for none."
    return f"{given} is not valid: {detail['msg'].replace('Input should', 'it should')}."


def validated(prefix: str, schema: type[SchemaT], values: Any) -> SchemaT:
    """`values` as a `schema`. Otherwise it raises UserError, with `prefix` before the first wrong key."""
    try:
        return schema.model_validate(values)
    except ValidationError as error:
        raise UserError(f"{prefix}{explain(error, schema)[0]}") from None
