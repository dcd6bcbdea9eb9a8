"""Loading and calling the user's own Python. That happens only in a child process."""

import importlib
import importlib.util
import os
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import reduce
from pathlib import Path
from types import ModuleType
from typing import Any

from paritygate.pipeline._support.errors import ParitygateError, UserError, some
from paritygate.pipeline._support.process.child import Child
from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline._support.user_code.functions import SUPPLIED, import_roots, split_function
from paritygate.pipeline._support.user_code.watching import Reads, Watcher, owner

# What a model's code needs to find its packages and its own caches and downloads.
_INHERITED_PREFIXES = ("HF_", "TORCH_HOME", "XDG_", "PYTHONPATH", "SSL_CERT_", "REQUESTS_CA_", "HTTP", "NO_PROXY")
_unset_variables: dict[str, None] = {}


def user_environment(env: Mapping[str, str] | None) -> dict[str, str]:
    """The variables that the user's code gets: its `env` setting, and the few of the shell's that libraries need."""
    inherited = {name: value for name, value in os.environ.items() if name.upper().startswith(_INHERITED_PREFIXES)}
    return inherited | dict(env or {})


def user_child(tool: str, module: str, workspace: Workspace, env: Mapping[str, str] | None = None) -> Child[Any]:
    """Starts a module whose `Worker` is a `UserCodeWorker`, in the working folder, from which its paths start."""
    return Child(tool, module, workspace, env=user_environment(env), cwd=Path.cwd())


class UserCodeWorker:
    """Records the files that the user's code reads, and the variables that it looks for in vain."""

    def __init__(self) -> None:
        self._watcher = Watcher()
        os.environ.__class__ = _NotingEnvironment

    def reads(self) -> Reads:
        return self._watcher.reads()


class _NotingEnvironment(type(os.environ)):  # type: ignore[misc]
    def __getitem__(self, name: str) -> str:
        try:
            return str(super().__getitem__(name))
        except KeyError:
            askers = (owner(frame.f_code.co_filename) for frame, _ in traceback.walk_stack(sys._getframe(1)))
            if next((whose for whose in askers if whose != "python"), None) == "user":
                _unset_variables[name] = None
            raise


def add_import_roots(roots: Sequence[Path]) -> None:
    sys.path[:0] = [str(root.absolute()) for root in roots]


@contextmanager
def blaming_user(what: str) -> Iterator[None]:
    """Turns an exception from the user's code into a UserError that starts with `what` and gives the line."""
    try:
        yield
    except ParitygateError:
        raise
    except ModuleNotFoundError as error:
        fix = "Install it, or add the folder that holds it to `code`."
        raise UserError(f"{what}: {error}. {fix}{_environment_hint()}") from error
    except (Exception, SystemExit) as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if owner(frame.filename) == "user"]
        where = f" ({os.path.relpath(frames[-1].filename)}, line {frames[-1].lineno})" if frames else ""
        text = " ".join(str(error).split())[:500]
        raise UserError(f"{what}: {type(error).__name__}: {text}{where}{_environment_hint(error)}") from error


def _environment_hint(error: BaseException | None = None) -> str:
    names = list(_unset_variables)
    if isinstance(error, KeyError) and error.args and str(error.args[0]).isupper():  # a library's own look-up
        names = [str(error.args[0])]
    if not names:
        return ""
    return (
        f"\n  The code looked for {some(names)}, but does not see your shell's variables. "
        f"Give the model env: {{{names[-1]}: VALUE}}."
    )


def load_function(function: str, code: Sequence[str]) -> Callable[..., Any]:
    """Imports `module:name` or `path.py:name`, with the `code` folders on the search path."""
    location, name = split_function(function)
    location = SUPPLIED.get(function, location)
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
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _package_folders(path: Path) -> Iterator[Path]:
    for folder in path.parents:
        if not (folder / "__init__.py").exists() or folder == Path.cwd():
            return
        yield folder
