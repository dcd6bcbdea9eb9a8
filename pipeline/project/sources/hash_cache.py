"""Caching files' hashes between processes, so that an unchanged file is not read again."""

import hashlib
import json
import os
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from paritygate.pipeline._support.files import identity, sha256, write_text
from paritygate.pipeline.project.layout import CACHE

T = TypeVar("T")
_FILE = CACHE / "files.json"
_DIGESTS = CACHE / "digests"
_LARGE_BYTES = 1_000_000


class FileCache:
    """Caches a function's result for a file, such as its hash, until the file changes."""

    def __init__(self) -> None:
        self._used: dict[str, Any] = {}
        try:
            self._known: dict[str, Any] = json.loads(_FILE.read_bytes())
        except (OSError, ValueError):
            self._known = {}

    def get(self, path: Path, compute: Callable[[Path], T]) -> T:
        key, now = f"{compute.__name__}:{path}", list(identity(path))
        then, result = self._used.get(key) or self._known.get(key) or (None, None)
        is_settled = _is_settled(now)
        if then != now:
            result = compute(path)
        if is_settled:
            self._used[key] = now, result
        return result  # type: ignore[return-value]

    def hashes(self, paths: list[Path]) -> dict[str, str]:
        """SHA-256 by path."""
        return {path.as_posix(): self.get(path, sha256) for path in sorted(set(paths))}

    def save(self) -> None:
        write_text(_FILE, json.dumps(self._used))


def remembered_sha256(path: Path) -> str:
    """A file's hash. That of a large file is cached in a file of its own, which parallel stages can share."""
    if path.stat().st_size < _LARGE_BYTES:
        return sha256(path)
    now, note = identity(path), _DIGESTS / hashlib.sha256(os.fsencode(path)).hexdigest()[:32]
    then, _, digest = note.read_text(encoding="utf-8").rpartition(" ") if note.exists() else ("", "", "")
    if then != str(now):
        is_settled, digest = _is_settled(now), sha256(path)
        if is_settled:
            write_text(note, f"{now} {digest}")
    return digest


def _is_settled(state: Sequence[int]) -> bool:
    """Whether a file is too old to change again within the same tick of the file system's clock."""
    changed = state[-1]
    has_coarse_clock = changed % 10_000_000 == 0
    return time.time_ns() - changed > (2e9 if has_coarse_clock else 5e7)
