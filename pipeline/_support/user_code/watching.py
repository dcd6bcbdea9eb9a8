"""Recording what a process imports and opens, while it runs the user's code. This runs in that child process."""

import os
import sys
import sysconfig
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, wraps
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import FrameType
from typing import Any, Literal

from paritygate.pipeline._support.files import identity, sha256
from paritygate.schemas.records import ABSENT

Owner = Literal["user", "installed", "python", "paritygate"]
Reader = Literal["user", "import", "library", "package set-up", "metadata"]
_OWN = str(Path(__file__).parents[3])
_OWN_FOLDERS = tuple(f"{_OWN}/{name}/" for name in ("pipeline", "schemas"))
_PYTHON = sysconfig.get_path("stdlib") + os.sep
_METADATA = f"{_PYTHON}importlib{os.sep}metadata"
_NEVER = ("/proc/", "/sys/", "/dev/")
# What a library reads there describes the machine, and not the model.
_SYSTEM = ("/etc/", "/usr/", "/lib/", "/lib64/", "/run/", "/var/lib/")
_WRITING = os.O_WRONLY | os.O_CREAT | os.O_TRUNC


@dataclass
class Reads:
    """What the user's code has read and written. All paths are absolute."""

    files: dict[str, tuple[int, ...] | None] = field(default_factory=dict)  # the identity when first read, or absent
    written: dict[str, str | None] = field(default_factory=dict)  # with the earlier hash, if it had been read
    folders: set[str] = field(default_factory=set)  # that the user's code has listed
    modules: set[str] = field(default_factory=set)  # top-level names, found or not
    installed: set[str] = field(default_factory=set)  # files of installed modules
    preloaded: set[str] = field(default_factory=set)  # those of them that came before the user's code
    imported: dict[str, str] = field(default_factory=dict)  # the user's own modules: by file, each one's name
    opened: set[str] = field(default_factory=set)  # the user's files that were really opened, other than by an import

    def joined(self, other: "Reads") -> "Reads":
        return Reads(**{name: vars(other)[name] | own for name, own in vars(self).items()})


@cache
def _sites() -> tuple[str, ...]:
    """The folders that packages are installed into."""
    folders = {os.path.abspath(entry) for entry in sys.path} - {os.getcwd()}
    return tuple(folder + os.sep for folder in folders if next(Path(folder).glob("*.dist-info"), None))


@cache
def owner(filename: str) -> Owner:
    """Whether a file belongs to the user, to an installed package, to Python or to paritygate."""
    if filename.startswith(_OWN_FOLDERS):
        return "paritygate"
    if filename.startswith(_sites()):
        return "installed"
    return "python" if filename.startswith((_PYTHON, "<")) else "user"


class Watcher:
    """Records every import and file access, from when it is made until the process ends."""

    def __init__(self) -> None:
        self._reads = Reads(preloaded=set(_module_files()))
        self._project = os.getcwd() + os.sep
        _sites()
        _never_cache_users_code()
        self._watch_unaudited_calls()
        sys.meta_path.insert(0, self)
        sys.addaudithook(self._audit)

    def reads(self) -> Reads:
        for file, name in _module_files().items():
            if owner(file) == "installed":
                self._reads.installed.add(file)
            elif owner(file) == "user" and os.path.isabs(file) and file not in self._reads.preloaded:
                self._note(file)  # an extension module is loaded without `open`
                self._reads.imported[os.path.normpath(file)] = name
        return self._reads

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> None:
        if path is None and name not in sys.stdlib_module_names:
            self._reads.modules.add(name)

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and (path := _absolute(arguments[0])):
            if not arguments[2] & _WRITING:
                self._read(path)
            if arguments[2] & (_WRITING | os.O_RDWR):
                self._write(path)
        elif event in ("os.rename", "os.symlink", "os.remove"):
            for path in filter(None, map(_absolute, arguments[:2])):
                self._write(path)
        elif event in ("os.listdir", "os.scandir") and _reader(sys._getframe(1)) == "user":
            path = _absolute(arguments[0] or ".")
            if path and not f"{path}{os.sep}".startswith(_NEVER):
                self._reads.folders.add(path)

    def _watch_unaudited_calls(self) -> None:
        """Python audits neither a look at whether a file exists, nor what safetensors opens from Rust."""
        import safetensors

        def watch(holder: Any, name: str, opened: bool) -> None:
            original: Callable[..., Any] = getattr(holder, name)

            @wraps(original, updated=())
            def watched(*arguments: Any, **keywords: Any) -> Any:
                if path := _absolute(next(iter([*arguments, *keywords.values()]), None)):
                    self._read(path, opened)
                return original(*arguments, **keywords)

            setattr(holder, name, watched)

        for holder, name in (os.path, "exists"), (os.path, "isfile"), (Path, "exists"), (Path, "is_file"):
            watch(holder, name, opened=False)
        watch(safetensors, "safe_open", opened=True)

    def _read(self, path: str, opened: bool = True) -> None:
        """Notes a file that is opened, or only looked for, unless it belongs to a package or describes the machine."""
        whose = owner(path)
        if whose in ("python", "paritygate") or path.startswith(_NEVER) or f"{os.sep}__pycache__" in path:
            return
        reader, in_project = _reader(sys._getframe(2)), path.startswith(self._project)
        wanted = {
            "import": opened,
            "library": in_project or (opened and not path.startswith(_SYSTEM)),
            "package set-up": in_project and opened,
            "metadata": False,
        }
        if reader == "user" or (whose == "user" and wanted[reader]):
            self._note(path)
            is_data = in_project or (reader == "user" and not path.startswith(_SYSTEM))
            if opened and is_data and whose == "user" and reader != "import" and os.path.isfile(path):
                self._reads.opened.add(path)

    def _write(self, path: str) -> None:
        """An audit comes before the act, so the bytes that were read are still there."""
        if path not in self._reads.written:
            self._reads.written[path] = None
            if (seen := self._reads.files.get(path)) and os.path.isfile(path):
                self._reads.written[path] = sha256(Path(path)) if identity(Path(path)) == seen else ABSENT

    def _note(self, path: str) -> None:
        if self._reads.files.get(path) is None and not os.path.isdir(path):
            try:
                self._reads.files[path] = identity(Path(path))
            except (OSError, ValueError):
                self._reads.files[path] = None


def _reader(frame: FrameType) -> Reader:
    """For whom a file is read, going by the calls that led to it."""
    direct = True  # no library lies between
    for caller, _ in traceback.walk_stack(frame):
        filename = caller.f_code.co_filename
        whose = owner(filename)
        if direct and filename.startswith("<frozen importlib"):
            return "import"
        if filename.startswith(_METADATA):
            return "metadata"
        if whose == "user":
            return "user" if direct else "library"
        if whose == "installed" and caller.f_code.co_name == "<module>":
            return "package set-up"
        direct &= whose == "python" or filename == __file__
    return "library"


def _absolute(path: Any) -> str | None:
    """None for a file descriptor."""
    if not isinstance(path, str | bytes | os.PathLike):
        return None
    name = os.fsdecode(path)
    return os.path.realpath(name) if os.pardir in name.split(os.sep) else os.path.abspath(name)


def _module_files() -> dict[str, str]:
    """The name of each loaded module, by its file."""
    # Not getattr: a lazy module would answer it by importing something.
    held = (object.__getattribute__(module, "__dict__") for module in _real_modules())
    return {one["__file__"]: str(one.get("__name__")) for one in held if isinstance(one.get("__file__"), str)}


def _real_modules() -> list[Any]:
    return [module for module in list(sys.modules.values()) if issubclass(type(module), type(sys))]


def _never_cache_users_code() -> None:
    """A .pyc is matched by size and whole seconds, so it can outlive a quick edit, and it hides its source."""
    stats = SourceFileLoader.path_stats

    def only_for_libraries(loader: SourceFileLoader, path: str) -> Any:
        if owner(os.path.abspath(path)) == "user":
            raise OSError("not cached")
        return stats(loader, path)

    SourceFileLoader.path_stats = only_for_libraries  # type: ignore[method-assign,assignment]
