"""Which of the user's files, and which installed packages, a model's code is made of."""

import ast
import os
import sys
from collections.abc import Iterator, Sequence
from functools import cache
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

from paritygate.pipeline.errors import ToolError, UserError
from paritygate.pipeline.layout import ARTIFACTS

_CODE_SUFFIXES = {".py", ".so", ".yaml", ".yml", ".json", ".toml", ".cfg", ".ini"}
_PROJECT_FILES = {"params.yaml", "dvc.yaml"}


def split_function(function: str) -> tuple[str, str]:
    location, _, name = function.rpartition(":")
    return location, name


def import_roots(function: str, code: Sequence[str]) -> list[Path]:
    """Where the function's imports are looked for, both here and when it is loaded."""
    location = split_function(function)[0]
    return [*([Path(location).parent] if location.endswith(".py") else []), *map(Path, code), Path()]


def versions(*distributions: str) -> dict[str, str]:
    for name in distributions:
        if installed_version(name) is None:
            raise ToolError(f"{name} is not installed. Run `pip install {name}` in this environment.")
    return {name: str(installed_version(name)) for name in distributions}


@cache
def installed_version(distribution: str) -> str | None:
    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return None


def code_files(roots: Sequence[str]) -> list[Path]:
    found = [Path(root) for root in roots if Path(root).is_file()]
    for root in roots:
        for folder, children, names in os.walk(root):
            children[:] = [name for name in children if not _is_generated(Path(folder, name))]
            found += [Path(folder, n) for n in names if Path(n).suffix in _CODE_SUFFIXES and n not in _PROJECT_FILES]
    return found


def _is_generated(folder: Path) -> bool:
    return folder.name.startswith((".", "__pycache__")) or folder == ARTIFACTS or (folder / "pyvenv.cfg").exists()


def function_sources(key: str, function: str, code: Sequence[str]) -> tuple[list[Path], dict[str, str]]:
    """The project's files that the function's module imports, however indirectly, and the packages that they use."""
    location, roots = split_function(function)[0], import_roots(function, code)
    pending = [Path(location)] if location.endswith(".py") else list(_module_files(location, roots))
    if not pending:
        return _installed(key, location)
    if not pending[-1].is_file():
        raise UserError(f"{key}: {location} does not exist. Give its path from the project's folder.")
    files: set[Path] = set()
    packages: dict[str, str] = {}
    while pending:
        file = pending.pop()
        if file in files:
            continue
        files.add(file)
        for module, level in _imports(file):
            local = list(_module_files(module, list(file.parents)[level - 1 : level] if level else roots))
            pending += local
            top = module.partition(".")[0]
            if not local and not level and top not in sys.stdlib_module_names and (version := installed_version(top)):
                packages[top] = version
    return sorted(files), dict(sorted(packages.items()))


def _installed(key: str, module: str) -> tuple[list[Path], dict[str, str]]:
    top = module.partition(".")[0]
    if not top.isidentifier() or find_spec(top) is None:
        raise UserError(f"{key}: there is no module `{top}`. Install it, or add the folder that holds it to `code`.")
    return [], module_versions(top)


def module_versions(module: str) -> dict[str, str]:
    """Of whichever distributions provide it: `cv2` comes under four names."""
    return versions(*([module] if installed_version(module) else metadata.packages_distributions().get(module, [])))


def _module_files(module: str, roots: Sequence[Path]) -> Iterator[Path]:
    parts = module.split(".")
    for root in roots:
        for depth in range(1, len(parts) + 1):
            base = root.joinpath(*parts[:depth])
            yield from (file for file in (base / "__init__.py", Path(f"{base}.py")) if file.is_file())


def _imports(file: Path) -> Iterator[tuple[str, int]]:
    try:
        tree = ast.parse(file.read_bytes())
    except (SyntaxError, ValueError) as error:
        raise UserError(f"{file} is not valid Python: {error}. Correct it.") from None
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((alias.name, 0) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ((".".join(filter(None, [node.module, alias.name])), node.level) for alias in node.names)
