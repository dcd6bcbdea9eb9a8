"""Calling the functions of a worker module that lives in a child process."""

import pickle
import sys
from collections.abc import Mapping
from multiprocessing.connection import Pipe
from pathlib import Path
from typing import Any, Self

from paritygate.pipeline.errors import ToolError, Unavailable, UserError
from paritygate.pipeline.process import serve
from paritygate.pipeline.process.spawn import ended, spawn, stop, timed_out
from paritygate.pipeline.process.workspace import Workspace


class Child:
    """Holds one instance of the module's `Worker` class. It starts importing at once, beside the parent's work."""

    def __init__(
        self,
        tool: str,
        module: str,
        workspace: Workspace,
        *,
        python: str = sys.executable,
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
    ) -> None:
        self.tool, self.workspace = tool, workspace
        self._connection, theirs = Pipe()
        self._log_start = workspace.log.stat().st_size
        command = [python, serve.__file__, module, str(theirs.fileno())]
        with theirs:
            self._process = spawn(command, workspace, env=env, cwd=cwd, pass_fds=[theirs.fileno()])

    def call(self, method: str, *arguments: Any) -> Any:
        self.send(method, *arguments)
        return self.receive()

    def send(self, method: str, *arguments: Any) -> None:
        try:
            self._connection.send_bytes(pickle.dumps((method, arguments), serve.PICKLE_PROTOCOL))
        except ConnectionError:
            raise ended(self.tool, self._process.wait(), self.workspace) from None

    def receive(self) -> Any:
        if not self._connection.poll(self.workspace.tools.timeout):
            self.close()
            raise timed_out(self.tool, self.workspace)
        try:
            outcome, value = pickle.loads(self._connection.recv_bytes())
        except (EOFError, ConnectionError):
            raise ended(self.tool, self._process.wait(), self.workspace) from None
        if outcome == "user":
            raise UserError(value)
        if outcome in ("tool", "absent"):
            raise (ToolError if outcome == "tool" else Unavailable)(f"{self.tool}: {value}", self.workspace.log)
        return value

    def output(self) -> str:
        """What the child has printed."""
        with self.workspace.log.open("rb") as log:
            log.seek(self._log_start)
            return log.read().decode(errors="replace")

    def close(self) -> None:
        # Killing skips the interpreter's teardown, which takes torch half a second and can crash a vendor's library.
        stop(self._process)
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
