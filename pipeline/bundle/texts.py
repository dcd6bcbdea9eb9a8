"""A bundle's run.py, C header and README."""

import ast
import re
from pathlib import Path

from paritygate.pipeline._support.templates import Templates
from paritygate.pipeline.backends.base import Backend
from paritygate.schemas.bundle import Bundle

_HERE = Path(__file__).parent
_PIPELINE = _HERE.parent
_START = '\nif __name__ == "__main__":\n    main(Model, Path(__file__).resolve().parent)\n'


def runner_text(backend: Backend) -> str:
    """The text of run.py: the very code that the gate ran, joined into one file. None of the user's text is in it."""
    files = [
        _HERE / "program.py",
        _PIPELINE / f"backends/{backend.name}/runner.py",
        _PIPELINE / "data/images.py",
    ]
    imports, bodies = set[str](), []
    for file in files:
        source = file.read_text(encoding="utf-8")
        statements = [node for node in ast.parse(source).body if isinstance(node, ast.Import | ast.ImportFrom)]
        imports.update(ast.unparse(node) for node in statements if "paritygate" not in ast.unparse(node))
        bodies.append("\n".join(source.splitlines()[statements[-1].end_lineno :]).strip())
    usage = ast.get_docstring(ast.parse(files[0].read_bytes()), clean=False)
    head = "\n".join(sorted(imports, key=lambda line: (line.startswith("from"), line.lower())))
    return f'"""{usage}"""\n\n{head}\n\n' + "\n\n\n".join(reversed(bodies)) + f"\n\n{_START}"


def header_text(target: str, bundle: Bundle) -> str:
    """The text of model.h, whose names start with the target's."""
    prefix = re.sub(r"\W", "_", target).lower()
    return _TEMPLATES.render("model.h.j2", prefix=prefix, bundle=bundle)


def readme_text(target: str, bundle: Bundle, backend: Backend, platform: str | None, conditions: list[str]) -> str:
    values = {"target": target, "bundle": bundle, "backend": backend, "platform": platform, "conditions": conditions}
    return _TEMPLATES.render("README.md.j2", **values)


def _c_string(text: str | None) -> str:
    plain = re.compile(r"[\w .:/-]", re.ASCII)
    return (
        '"' + "".join(chr(byte) if plain.match(chr(byte)) else f"\\{byte:03o}" for byte in (text or "").encode()) + '"'
    )


_TEMPLATES = Templates(_HERE / "templates", c_string=_c_string, c_float=lambda value: f"{float(value)!r}f")
