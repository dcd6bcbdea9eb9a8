"""Reading params.yaml, with errors that give the key and the fix."""

import difflib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.events import AliasEvent, CollectionEndEvent, CollectionStartEvent

from paritygate.pipeline.errors import UserError
from paritygate.pipeline.layout import PARAMS
from paritygate.schemas.params import CALLABLE_PATTERN, NAME_PATTERN, Params

FILL_IN = "FILL_IN"  # what `init` writes where it cannot know the value
MAX_BYTES = 2_000_000
MAX_NESTING = 32
MAX_VALUES = 500_000  # with aliases expanded
_PATTERN_FIXES = {
    NAME_PATTERN: "a name starts with a letter, followed by letters, digits, `_`, `.` or `-`",
    CALLABLE_PATTERN: "write it as module:function or path.py:function",
}


def load_params(path: Path = PARAMS) -> Params:
    settings = _parse(path)
    if problems := list(_unusable_values(settings, "")):
        raise settings_error(dict.fromkeys(problems), path)
    try:
        return Params.model_validate(settings)
    except ValidationError as error:
        raise settings_error(explain(error, Params), path) from None


def settings_error(problems: Iterable[str], path: Path = PARAMS) -> UserError:
    return UserError(f"{path} needs correcting:" + "".join(f"\n  {problem}" for problem in problems))


def choose_from(given: str, valid: Iterable[str]) -> str:
    names = list(valid)
    close = difflib.get_close_matches(given.lower(), names, n=1)
    return f"Did you mean `{close[0]}`?" if close else f"Choose from: {', '.join(names)}."


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text. Save it again with UTF-8 as the encoding.") from None


def _parse(path: Path) -> Any:
    if not path.is_file():
        raise UserError(f"There is no {path} here. Change to the project's folder, or run `paritygate init`.")
    if path.stat().st_size > MAX_BYTES:
        raise UserError(f"{path} is larger than the limit of {MAX_BYTES:,} bytes. Split the project.")
    text = read_text(path)
    try:
        _check_extent(text, path)
        settings = YAML(typ="safe").load(text)
    except (YAMLError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f", line {mark.line + 1}" if mark else ""
        problem = getattr(error, "problem", None) or str(error).splitlines()[0]
        hint = " Indent with spaces, not tabs." if "\\t" in problem else ""
        if "\xa0" in text:
            hint += f" Line {text.partition(chr(0xA0))[0].count(chr(10)) + 1} has a no-break space: type a plain one."
        raise UserError(f"{path}{where} is not valid YAML: {problem}.{hint}") from None
    if not isinstance(settings, dict):
        raise UserError(f"{path} must hold `models:` and `targets:`. `paritygate init` writes a starting point.")
    return settings


def _unusable_values(value: Any, key: str) -> Iterator[str]:
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _unusable_values(item, f"{key}.{name}" if key else str(name))
    elif isinstance(value, list):
        for item in value:
            yield from _unusable_values(item, key)
    elif value == FILL_IN:
        yield f"{key}: replace {FILL_IN} with your value."
    elif not isinstance(value, str | int | float | None):
        yield f"{key}: YAML reads this as a {type(value).__name__}, which DVC refuses. Put it in quotes."


def _check_extent(text: str, path: Path) -> None:
    """Works on the parser's events, so that neither deep nesting nor a bomb of aliases is ever built."""
    values, anchored = 0, dict[str | None, int]()
    opened: list[tuple[str | None, int]] = []
    for event in YAML(typ="safe").parse(text):
        if isinstance(event, CollectionStartEvent):
            opened.append((event.anchor, values))
        elif isinstance(event, CollectionEndEvent):
            anchor, start = opened.pop()
            anchored[anchor] = values - start
        elif isinstance(event, AliasEvent):
            if any(event.anchor == anchor for anchor, _ in opened):
                raise UserError(f"{path}: the alias *{event.anchor} contains itself. Remove it.")
            values += anchored.get(event.anchor, 1)
        values += 1
        if len(opened) > MAX_NESTING or values > MAX_VALUES:
            limits = f"{MAX_NESTING} levels of nesting and {MAX_VALUES:,} values"
            raise UserError(f"{path}, line {event.start_mark.line + 1}: past the limits of {limits}. Simplify it.")


def explain(error: ValidationError, root: type[BaseModel]) -> list[str]:
    """One line per key. A union gives an error for each alternative; the deepest is the one that was meant."""
    found: dict[str, str] = {}
    # Of a union's alternatives, the one whose type fits has the error that tells what is wrong.
    for detail in sorted(error.errors(), key=lambda detail: detail["type"].endswith("_type")):
        keys, owner = _follow(detail["loc"], root)
        found.setdefault(".".join(keys), _fix(detail, keys, owner))
    deepest = [key for key in found if not any(other.startswith(f"{key}.") for other in found)]
    return [f"{key}: {found[key]}" for key in deepest]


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
    if detail["loc"][-1] == "[key]":
        return f"{given} is not valid: {_PATTERN_FIXES[NAME_PATTERN]}."
    if detail["type"] in ("model_type", "dict_type"):
        return f"{given} is not valid: write keys and values here, or {{}} for none."
    return f"{given} is not valid: {detail['msg'].replace('Input should', 'it should')}."
