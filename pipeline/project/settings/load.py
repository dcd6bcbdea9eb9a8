"""Reading params.yaml, with errors that give the key and the fix."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.events import AliasEvent, CollectionEndEvent, CollectionStartEvent

from paritygate.pipeline._support.errors import UserError
from paritygate.pipeline._support.files import read_text
from paritygate.pipeline._support.validation import explain
from paritygate.pipeline.project.layout import PARAMS
from paritygate.schemas.params import Params

FILL_IN = "FILL_IN"  # what `init` writes where it cannot know the value
MAX_BYTES = 2_000_000
MAX_NESTING = 32
MAX_VALUES = 500_000  # with aliases expanded


def load_params(path: Path = PARAMS) -> Params:
    """The project's settings. It raises UserError with a line for each wrong key."""
    settings = _parse(path)
    if problems := list(_unusable_values(settings, "")):
        raise settings_error(dict.fromkeys(problems), path)
    try:
        params = Params.model_validate(settings)
    except ValidationError as error:
        raise settings_error(explain(error, Params), path) from None
    problems = [  # dvc.yaml depends on these two as they are written
        f"models.{name}.{key}: DVC reads this path too, and does not expand `~`. Write {getattr(model, key)}."
        for name, model in params.models.items()
        for key in ("checkpoint", "calibration")
        if getattr(model, key) != settings["models"][name][key]
    ]
    if problems:
        raise settings_error(problems, path)
    return params


def settings_error(problems: Iterable[str], path: Path = PARAMS) -> UserError:
    return UserError(f"{path} needs correcting:" + "".join(f"\n  {problem}" for problem in problems))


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
