"""Starting Python children without paying for their imports each time.

A warm process is a fork server: it has imported one module, and forks when it is asked for a child. Each child is still
a process of its own, which begins clean and can crash alone. Warm processes belong to an owner, such as `dvc repro` or
a notebook, and end with it, or after two minutes without work.

    stage or notebook ── asks ──▶ warm process ── forks ──▶ child
            ▲                        │
            └── its pid, then its exit code

This module imports only the standard library, since `paritygate-stage` goes through it before anything else.
"""

import hashlib
import json
import os
import signal
import site
import socket
import struct
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

SWITCH = "PARITYGATE_WARM"
BOOT = os.path.join(os.path.dirname(__file__), "boot.py")
MAX_REQUEST = 1 << 20

_owner: int | None = None
_started: list["subprocess.Popen[bytes]"] = []


def keep_warm(owner: int) -> None:
    """From now on, this process forks its children from warm processes that live as long as the process `owner`."""
    global _owner
    _owner = owner


class Fork:
    """A child of a warm process. That kills it if this process ends or drops the connection."""

    def __init__(self, connection: socket.socket, pid: int) -> None:
        self._connection, self.pid = connection, pid
        self._code: int | None = None

    def wait(self, timeout: float | None = None) -> int:
        """Its exit code, or the negative number of the signal that ended it."""
        if self._code is None:
            self._connection.settimeout(timeout)
            self._code = int(self._connection.recv(16) or -signal.SIGKILL)  # its server died
            self._connection.close()
        return self._code


class WarmProcess(NamedTuple):
    """Identifies a warm process: its Python's command, the module that it imports, and its variables."""

    python: Sequence[str]
    module: str
    environment: Mapping[str, str]

    def prepare(self) -> None:
        """Starts it now, so that it imports while other work goes on."""
        with suppress(OSError):
            if connection := self._connect():
                connection.close()

    def fork(
        self, call: Sequence[str], environment: Mapping[str, str], cwd: str, descriptors: Sequence[int], timeout: float
    ) -> Fork | None:
        """Runs `main` of the module `call[0]` in a child, with the rest of `call` as its arguments.

        The first two descriptors become its standard output and error; others are added to the arguments.
        None means that no warm process could be had, and that the caller must start a process itself.
        """
        with suppress(OSError, ValueError):
            if connection := self._connect():
                connection.settimeout(timeout)
                socket.send_fds(connection, [json.dumps([list(call), dict(environment), cwd]).encode()], descriptors)
                return Fork(connection, int(connection.recv(16)))
        return None

    def _connect(self) -> socket.socket | None:
        if _owner is None or sys.platform != "linux" or os.environ.get(SWITCH) == "0":
            return None
        environment = dict(self.environment)
        if search := environment.get("PYTHONPATH"):  # it serves children in any folder
            environment["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, search.split(os.pathsep)))
        # An abstract address leaves no file behind. Containers may share such addresses, and process ids too.
        # One from before a `pip install` must not serve after it.
        namespaces = [os.readlink(f"/proc/self/ns/{kind}") for kind in ("mnt", "pid")]
        installs = [os.stat(path).st_mtime_ns for path in site.getsitepackages() if os.path.isdir(path)]
        identity = [os.getuid(), namespaces, installs, _owner, started_at(_owner), BOOT, *self[:2], environment]
        address = "\0paritygate-" + hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()
        connection = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        if connection.connect_ex(address):
            with suppress(OSError):  # another process may be starting the same one
                self._start(address, environment)
            connection.connect(address)
        return connection if is_same_user(connection) else None

    def _start(self, address: str, environment: Mapping[str, str]) -> None:
        """The socket listens before the process runs, so that requests wait for its imports."""
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
            listener.bind(address)
            listener.listen(socket.SOMAXCONN)
            arguments = [f"{__package__}.fork_server", self.module, str(listener.fileno()), str(_owner)]
            process = subprocess.Popen(
                [*self.python, BOOT, *arguments],
                cwd="/",
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=[listener.fileno()],
                start_new_session=True,
            )
        _started[:] = [*(one for one in _started if one.poll() is None), process]


def is_same_user(connection: socket.socket) -> bool:
    """Any user can reach an abstract address, so both ends check who is at the other."""
    credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, struct.calcsize("iII"))
    return bool(struct.unpack("iII", credentials)[1] == os.getuid())


def started_at(pid: int) -> str | None:
    """The process's start time, which tells it from a later one with the same id. None once it has ended."""
    with suppress(OSError), open(f"/proc/{pid}/stat", "rb") as file:
        state, *fields = file.read().rpartition(b")")[2].split()
        return None if state == b"Z" else fields[18].decode()
    return None
