"""Joining a backend's runner with the code around it into one run.py."""

import ast
from collections.abc import Sequence
from pathlib import Path

_HERE = Path(__file__).parent
_SHIPPED = ("tail", "loop", "media", "images")
_START = '\nif __name__ == "__main__":\n    main({}Path(__file__).resolve().parent)\n'


def program_text(runner: Path) -> str:
    """The text of run.py: the very code that the gate runs, in one file. None of the user's text is in it."""
    return joined_text([_HERE / "program.py", runner], _SHIPPED, "Model, ")


def joined_text(own: list[Path], shipped: Sequence[str], arguments: str = "") -> str:
    """Those files and modules of data/ as one program, which calls the first's `main` with its own folder."""
    files = [*own, *(_HERE.parent / f"data/{name}.py" for name in shipped)]
    imports, bodies = set[str](), []
    for file in files:
        source = file.read_text(encoding="utf-8")
        statements = [node for node in ast.parse(source).body if isinstance(node, ast.Import | ast.ImportFrom)]
        imports.update(ast.unparse(node) for node in statements if "paritygate" not in ast.unparse(node))
        bodies.append("\n".join(source.splitlines()[statements[-1].end_lineno :]).strip())
    usage = ast.get_docstring(ast.parse(files[0].read_bytes()), clean=False)
    head = "\n".join(
        sorted(imports, key=lambda line: ("__future__" not in line, line.startswith("from"), line.lower()))
    )
    return f'"""{usage}"""\n\n{head}\n\n' + "\n\n\n".join(reversed(bodies)) + f"\n\n{_START.format(arguments)}"
