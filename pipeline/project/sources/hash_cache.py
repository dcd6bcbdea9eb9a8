"""What `plan` has learnt about files, kept between runs so that an unchanged file is not read again."""

import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from paritygate.pipeline._support.files import identity, sha256, write_text
from paritygate.pipeline.project.layout import CACHE

T = TypeVar("T")
_FILE = CACHE / "files.json"
_SETTLED_NANOSECONDS = 2e9  # a younger file could change again within one tick of a coarse file system's clock


class FileFacts:
    """Remembers what a function says about a file, such as its hash, until the file changes."""

    def __init__(self) -> None:
        self._used: dict[str, Any] = {}
        try:
            self._known: dict[str, Any] = json.loads(_FILE.read_bytes())
        except (OSError, ValueError):
            self._known = {}

    def get(self, path: Path, learn: Callable[[Path], T]) -> T:
        key, now = f"{learn.__name__}:{path}", list(identity(path))
        then, fact = self._used.get(key) or self._known.get(key) or (None, None)
        if then != now:
            fact = learn(path)
        if time.time_ns() - now[-1] > _SETTLED_NANOSECONDS:
            self._used[key] = now, fact
        return fact  # type: ignore[return-value]

    def hashes(self, paths: list[Path]) -> dict[str, str]:
        """SHA-256 by path."""
        return {path.as_posix(): self.get(path, sha256) for path in sorted(set(paths))}

    def save(self) -> None:
        write_text(_FILE, json.dumps(self._used))
