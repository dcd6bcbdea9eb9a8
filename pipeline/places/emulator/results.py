"""What the emulator has computed, kept in the user's cache by the hash of all that ran.

No sample is stored. Each result is encrypted with a key made from the model and the input, so the cache tells nothing
to someone who does not have both.
"""

import hashlib
import hmac
import io
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from paritygate.pipeline._support.arrays import Array, Arrays, read_samples, write_samples
from paritygate.pipeline._support.errors import UserError
from paritygate.pipeline._support.installing import cache_folder
from paritygate.pipeline.runtime import serving

SIZE_VARIABLE, DEFAULT_MB = "PARITYGATE_EMULATED_MB", 256
_ONE_MODELS_SHARE = 1 / 4
_TAG_BYTES = 32

Message = tuple[dict[str, Any], Arrays]  # as run.py takes and gives them


class Results:
    """The replies of one bundle on one emulator. A cache that is damaged or cannot be written only costs time."""

    def __init__(self, command: Sequence[str], bundle: Mapping[str, bytes]) -> None:
        digests = sorted((name, hashlib.sha256(content).hexdigest()) for name, content in bundle.items())
        self._model, self._room = hashlib.sha256(repr((list(command), digests)).encode()).digest(), _room()
        self._file, self._added = cache_folder() / "emulated" / _derived(self._model, b"name").hex(), Arrays()
        self._stored = self._read()

    def key_of(self, request: Message) -> bytes:
        return _derived(self._model, _as_bytes(request))

    def get(self, key: bytes) -> Message | None:
        name = _derived(key, b"name").hex()
        if (sealed := self._added.get(name, self._stored.get(name))) is None:
            return None
        opened = _masked(key, sealed).tobytes()
        tag, reply = opened[:_TAG_BYTES], opened[_TAG_BYTES:]
        return serving.receive(io.BytesIO(reply)) if tag == _derived(key, reply) else None

    def add(self, key: bytes, reply: Message) -> None:
        content = _as_bytes(reply)
        self._added[_derived(key, b"name").hex()] = _masked(key, np.frombuffer(_derived(key, content) + content, "u1"))

    def save(self) -> None:
        """Stores what was added, and deletes the results of the models that were used longest ago to make room."""
        left, kept = self._room * _ONE_MODELS_SHARE, Arrays()
        for name, sealed in [*self._added.items(), *self._read().items()] if self._added else ():
            if name not in kept and sealed.size <= left:
                kept[name], left = sealed, left - sealed.size
        partial = self._file.with_suffix(f".{os.getpid()}")
        with suppress(OSError):
            if kept:
                partial.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                write_samples(partial, [kept])
                partial.replace(self._file)
                self._make_room()

    def _read(self) -> Arrays:
        with suppress(OSError, ValueError, TypeError, LookupError, AttributeError, OverflowError, MemoryError):
            if self._room:
                os.utime(self._file)
                return {name: one.view("u1") for name, one in read_samples(self._file)[0].items()}
        return {}

    def _make_room(self) -> None:
        left = self._room
        for file in sorted(self._file.parent.iterdir(), key=lambda one: -one.stat().st_mtime_ns):
            if (left := left - file.stat().st_size) < 0:
                file.unlink()


def _room() -> int:
    if not (stated := os.environ.get(SIZE_VARIABLE, "").strip() or str(DEFAULT_MB)).isdecimal():
        raise UserError(
            f"{SIZE_VARIABLE} is {stated!r}. Set it to a whole number of megabytes, or to 0 to keep nothing."
        )
    return int(stated) * 10**6


def _derived(key: bytes, content: bytes) -> bytes:
    return hmac.digest(key, content, "sha256")


def _masked(key: bytes, content: Array) -> Array:
    """Encrypts or decrypts. A key serves for only one reply, since the emulator repeats to the bit."""
    return content ^ np.frombuffer(hashlib.shake_256(key).digest(content.size), "u1")


def _as_bytes(message: Message) -> bytes:
    serving.send(stream := io.BytesIO(), *message)
    return stream.getvalue()
