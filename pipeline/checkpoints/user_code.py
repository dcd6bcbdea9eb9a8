"""Loading and calling the user's own Python. That happens only in a child process."""

import importlib
import importlib.util
import os
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import reduce
from importlib import machinery
from pathlib import Path
from types import ModuleType
from typing import Any

from paritygate.pipeline.errors import ParitygateError, UserError
from paritygate.pipeline.process.child import Child
from paritygate.pipeline.process.workspace import Workspace
from paritygate.pipeline.settings.code import import_roots, split_function

# What a model's code needs to find its packages and its own caches and downloads.
_INHERITED_PREFIXES = ("HF_", "TORCH_HOME", "XDG_", "PYTHONPATH", "SSL_CERT_", "REQUESTS_CA_", "HTTP", "NO_PROXY")


def user_child(tool: str, module: str, workspace: Workspace, env: Mapping[str, str] | None = None) -> Child:
    inherited = {name: value for name, value in os.environ.items() if name.upper().startswith(_INHERITED_PREFIXES)}
    return Child(tool, module, workspace, env=inherited | dict(env or {}), cwd=Path.cwd())


class _UncachedLoader(machinery.SourceFileLoader):
    """A .pyc is matched by size and whole seconds, so it can outlive a quick edit; it would also be litter."""

    def path_stats(self, path: str) -> Mapping[str, Any]:
        raise OSError("not cached")


def _find_users_code(folder: str) -> machinery.FileFinder:
    if not _is_users(folder) or not os.path.isdir(folder):
        raise ImportError(folder)
    native = machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES
    return machinery.FileFinder(folder, native, (_UncachedLoader, machinery.SOURCE_SUFFIXES))


def add_import_roots(roots: Sequence[Path]) -> None:
    if _find_users_code not in sys.path_hooks:
        sys.path_hooks.insert(0, _find_users_code)
    sys.path[:0] = [str(root.absolute()) for root in roots]


@contextmanager
def blaming_user(what: str) -> Iterator[None]:
    try:
        yield
    except ParitygateError:
        raise
    except ModuleNotFoundError as error:
        raise UserError(f"{what}: {error}. Install it, or add the folder that holds it to `code`.") from error
    except (Exception, SystemExit) as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if _is_users(frame.filename)]
        where = f" ({os.path.relpath(frames[-1].filename)}, line {frames[-1].lineno})" if frames else ""
        text = " ".join(str(error).split())[:500]
        raise UserError(f"{what}: {type(error).__name__}: {text}{where}") from error


def _is_users(filename: str) -> bool:
    installed = "site-packages" in filename or Path(filename).is_relative_to(Path(__file__).parent.parent)
    return Path(filename).is_relative_to(Path.cwd()) and not installed


def load_function(function: str, code: Sequence[str]) -> Callable[..., Any]:
    location, name = split_function(function)
    add_import_roots(import_roots(function, code))
    with blaming_user(f"{function} cannot be loaded"):
        module = _import_file(Path(location)) if location.endswith(".py") else importlib.import_module(location)
        found: Any = reduce(getattr, name.split("."), module)
        return found


def _import_file(path: Path) -> ModuleType:
    path = path.absolute()
    package = [folder.name for folder in _package_folders(path)]
    if package:  # imported by its dotted name, so that its relative imports work
        add_import_roots([path.parents[len(package)]])
        return importlib.import_module(".".join([*reversed(package), path.stem]))
    name = path.stem
    if loaded := sys.modules.get(name):
        if getattr(loaded, "__file__", None) == str(path):
            return loaded
        name = f"user_{name}"
    spec = importlib.util.spec_from_file_location(name, path, loader=_UncachedLoader(name, str(path)))
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _package_folders(path: Path) -> Iterator[Path]:
    for folder in path.parents:
        if not (folder / "__init__.py").exists() or folder == Path.cwd():
            return
        yield folder
