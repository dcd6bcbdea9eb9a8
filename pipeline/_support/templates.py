"""Jinja templates. HTML and XML are escaped; other formats bring their own filters."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined, TemplateAssertionError, select_autoescape

from paritygate.pipeline._support.text import as_markdown, byte_size, number, printable, quantity, score

_ALL: list[Environment] = []


class Templates:
    """The templates in one folder. Each is compiled once, when it is first rendered."""

    def __init__(self, folder: Path, **filters: Callable[..., Any]) -> None:
        self._environment = Environment(
            loader=FileSystemLoader(folder),
            autoescape=select_autoescape(["html.j2", "xml.j2"]),
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            keep_trailing_newline=True,
        )
        shared = {one.__name__: one for one in (byte_size, number, printable, quantity, score)}
        self._environment.filters.update(shared, markdown=as_markdown, **filters)
        _ALL.append(self._environment)

    def render(self, template: str, /, **values: Any) -> str:
        return self._environment.get_template(template).render(values)


def compile_templates() -> None:
    """Compiles those of every module that has been imported, so that a warm process does it for its children."""
    for environment in _ALL:
        for name in environment.list_templates(["j2"]):
            with suppress(TemplateAssertionError):  # a folder may also hold templates for another module's filters
                environment.get_template(name)
