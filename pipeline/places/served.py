"""A bundle's own run.py as a session. It runs on an emulator or another computer, and takes samples by a pipe."""

import re
import socket
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

from paritygate.pipeline._support.arrays import Arrays
from paritygate.pipeline._support.errors import ToolError
from paritygate.pipeline._support.process.child import Child
from paritygate.pipeline._support.process.lifetime import die_with_parent
from paritygate.pipeline._support.process.spawn import exit_error, stop, timeout_error
from paritygate.pipeline._support.process.warm import WarmProcess
from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline.places.blobs import Blob
from paritygate.pipeline.places.cpu import is_arm
from paritygate.pipeline.places.session import Session
from paritygate.pipeline.runtime import serving
from paritygate.schemas.ports import Interface

_MAX_ERROR_LENGTH = 200


class Served(Child[Any]):
    """A command that ends in `run.py --serve`. It answers a worker's `run` and `rebind`."""

    has_failed = False

    def __init__(
        self,
        tool: str,
        command: Sequence[str],
        env: Mapping[str, str],
        workspace: Workspace,
        warm: WarmProcess | None = None,
    ) -> None:
        """If the command starts with the Python of `warm`, that is asked to run the rest."""
        self.tool, self.workspace = tool, workspace
        self.costs: list[dict[str, Any]] = []  # of each run: its seconds, and the peak bytes so far
        self._log_start = workspace.log.stat().st_size
        self._socket, theirs = socket.socketpair()
        self._socket.settimeout(workspace.tools.timeout)
        self._replies, self.requests = self._socket.makefile("rb"), self._socket.makefile("wb")
        with theirs, workspace.log.open("ab") as log:
            streams, timeout = [theirs.fileno(), log.fileno()], workspace.tools.timeout
            fork = warm and warm.fork([warm.module, *command[len(warm.python) :]], env, "/", streams, timeout)
            self._process = fork or subprocess.Popen(
                command,
                env=env,
                stdin=theirs.fileno(),
                stdout=theirs.fileno(),
                stderr=log,
                start_new_session=True,
                preexec_fn=die_with_parent(),
            )

    @cached_property
    def about(self) -> dict[str, Any]:
        """What run.py says once it has loaded the model: its options, version, machine and cpuinfo."""
        return self.message()[0]

    def send(self, method: str, *arguments: Any) -> None:
        changes, inputs = (None, arguments[0]) if method == "run" else (arguments[0], None)
        with suppress(OSError):  # `receive` then finds out what became of it
            serving.send(self.requests, changes or {}, inputs or {})

    def receive(self) -> Arrays:
        _, (cost, outputs) = self.about, self.message()
        self.costs += [cost] if outputs else []
        return outputs

    def message(self) -> tuple[dict[str, Any], Arrays]:
        """The next thing that it sends. It raises ToolError if it has ended or is silent for `tools.timeout`."""
        try:
            return self._next_message()
        except ToolError:
            self.has_failed = True
            raise

    def _next_message(self) -> tuple[dict[str, Any], Arrays]:
        try:
            return serving.receive(self._replies)
        except TimeoutError:
            raise timeout_error(self.tool, self.workspace) from None
        except (ValueError, TypeError):
            raise ToolError(f"{self.tool} sent something that is no reply", self.workspace.log) from None
        except (EOFError, ConnectionError):
            error, said = exit_error(self.tool, self._process.wait(), self.workspace), self.last_error_line()
            raise ToolError(f"{error.reason}: {said}" if said else error.reason, self.workspace.log) from None

    def last_error_line(self) -> str:
        """Its last line of standard error, with no paths."""
        lines = self.output().strip().splitlines()
        return re.sub(r"(?<![\w.])/\S*/", "", lines[-1]).strip().rstrip(".")[:_MAX_ERROR_LENGTH] if lines else ""

    def finish(self, seconds: float) -> None:
        """Tells it that there is nothing more, and waits that long for it to end."""
        with suppress(OSError, subprocess.TimeoutExpired):
            self._socket.shutdown(socket.SHUT_WR)
            self._process.wait(seconds)

    def close(self) -> None:
        stop(self._process)
        for end in self._replies, self.requests, self._socket:
            with suppress(OSError):
                end.close()


class ServedSession(Session):
    child: Served

    def __init__(self, child: Served, interface: Interface, ran_on: str) -> None:
        with Session.starting(child):
            self.about = child.about
        super().__init__(child, interface, ran_on, self.about["options"])
        self.on_arm = is_arm(self.about["machine"])

    def trace(self, inputs: Arrays) -> tuple[list[Blob], Arrays]:
        return [], self.run(inputs)  # run.py shows no intermediates
