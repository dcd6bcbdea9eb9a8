"""The main loop of a warm process: it imports one module, and then forks a child for each request."""

import gc
import importlib
import json
import os
import select
import signal
import socket
import sys
import tempfile
import threading
import time
import traceback
from contextlib import suppress
from typing import NoReturn

from paritygate.pipeline._support.process.lifetime import die_with_parent
from paritygate.pipeline._support.process.warm import MAX_REQUEST, is_same_user, keep_warm, started_at

IDLE_SECONDS = 120
_POLL_SECONDS = 0.1


def main(module: str, descriptor: str, owner: str) -> NoReturn:
    """Serves requests from the listening socket `descriptor`, until `owner` ends or nobody has asked for a while."""
    keep_warm(int(owner))
    server, imported = _Server(socket.socket(fileno=int(descriptor)), int(owner)), threading.Event()
    # An import can take ten seconds, which must not outlast a killed owner. No thread may be left at a fork.
    watcher = threading.Thread(target=server.exit_with_owner, args=[imported])
    watcher.start()
    with suppress(Exception):  # the child imports it again, and reports the error to whoever asked
        importlib.import_module(module)
    imported.set()
    watcher.join()
    gc.freeze()  # or each child's first collection would copy every page
    server.serve()


class _Server:
    def __init__(self, listener: socket.socket, owner: int) -> None:
        self._listener, self._owner, self._owner_start = listener, owner, started_at(owner)
        self._children: dict[int, socket.socket | None] = {}  # each with the connection of whoever waits for it

    def _owner_lives(self) -> bool:
        return self._owner_start is not None and started_at(self._owner) == self._owner_start

    def exit_with_owner(self, until: threading.Event) -> None:
        while not until.wait(_POLL_SECONDS):
            if not self._owner_lives():
                os._exit(0)

    def serve(self) -> NoReturn:
        woken, waker = socket.socketpair()
        waker.setblocking(False)
        signal.set_wakeup_fd(waker.fileno())
        signal.signal(signal.SIGCHLD, lambda *_: None)
        last_work = time.monotonic()
        while self._owner_lives() and (self._children or time.monotonic() - last_work < IDLE_SECONDS):
            waiting = {connection: pid for pid, connection in self._children.items() if connection}
            for ready in select.select([self._listener, woken, *waiting], [], [], _POLL_SECONDS)[0]:
                last_work = time.monotonic()
                if ready is woken:
                    woken.recv(4096)
                elif ready is self._listener:
                    self._accept([self._listener, woken, waker, *waiting])
                else:  # nothing more is ever sent, so whoever asked has gone
                    _kill(waiting[ready])
                    self._children[waiting[ready]] = None
                    ready.close()
            self._report_ends()
        for pid in self._children:
            _kill(pid)
        os._exit(0)

    def _accept(self, own_sockets: list[socket.socket]) -> None:
        connection = self._listener.accept()[0]
        request, descriptors = b"", list[int]()
        with suppress(OSError):
            if is_same_user(connection):
                request, descriptors, *_ = socket.recv_fds(connection, MAX_REQUEST, 8)
        if not request:
            connection.close()
            return
        if not (pid := os.fork()):
            signal.set_wakeup_fd(-1)
            for one in *own_sockets, connection:
                one.close()
            _run(request, descriptors)
        with suppress(OSError):  # both sides do it, so that the group exists before anyone can kill it
            os.setpgid(pid, pid)
        for descriptor in descriptors:
            os.close(descriptor)
        self._children[pid] = connection
        with suppress(OSError):
            connection.send(str(pid).encode())

    def _report_ends(self) -> None:
        for pid in list(self._children):
            ended, status = os.waitpid(pid, os.WNOHANG)
            if ended and (connection := self._children.pop(pid)):
                with connection, suppress(OSError):
                    connection.send(str(os.waitstatus_to_exitcode(status)).encode())


def _kill(pid: int) -> None:
    with suppress(OSError):
        os.killpg(pid, signal.SIGKILL)


def _run(request: bytes, descriptors: list[int]) -> NoReturn:
    """In the child: becomes what a new process with the request's folder, variables and streams would be."""
    code = 1
    try:
        (module, *arguments), environment, cwd = json.loads(request)
        os.setpgid(0, 0)
        if tie := die_with_parent():
            tie()
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        for stream, descriptor in enumerate(descriptors[:2], 1):
            os.dup2(descriptor, stream)
            os.close(descriptor)
        # New streams: the server's own remember that their file could seek.
        sys.stdout, sys.stderr = (
            open(stream, "w", 1, sys.stdout.encoding, "backslashreplace", closefd=False)  # noqa: SIM115
            for stream in (1, 2)
        )
        for descriptor in descriptors[2:]:
            os.set_inheritable(descriptor, False)
        os.chdir(cwd)
        os.environ.update(environment)
        tempfile.tempdir = None
        importlib.invalidate_caches()
        importlib.import_module(module).main(*arguments, *map(str, descriptors[2:]))
        code = 0
    except SystemExit as stop:
        code = stop.code if isinstance(stop.code, int) else int(stop.code is not None)
    except BaseException:
        traceback.print_exc()
    finally:
        with suppress(OSError, ValueError):
            sys.stdout.flush()
            sys.stderr.flush()
        os._exit(code)
