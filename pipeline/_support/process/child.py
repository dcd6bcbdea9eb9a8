"""Calling the functions of a worker module that lives in a child process."""

import pickle
import sys
from collections.abc import Callable, Mapping
from multiprocessing.connection import Pipe
from pathlib import Path
from typing import Any, Generic, Self, cast

from typing_extensions import TypeVar

from paritygate.pipeline._support.errors import TimedOut, ToolError, Unavailable, UserError
from paritygate.pipeline._support.process import serve
from paritygate.pipeline._support.process.spawn import (
    Process,
    SilenceLimit,
    exit_error,
    spawn,
    stop,
    tool_environment,
    wait_for,
    workspace_environment,
)
from paritygate.pipeline._support.process.warm import BOOT, WarmProcess
from paritygate.pipeline._support.process.workspace import Workspace


def warm_worker(module: str, python: str = sys.executable, env: Mapping[str, str] | None = None) -> WarmProcess:
    """The warm process from which children of that worker module are forked."""
    return WarmProcess([python], module, tool_environment(env))


WorkerT = TypeVar("WorkerT", covariant=True, default=object)


class Child(Generic[WorkerT]):
    """A child process that holds one instance of `module.Worker`. `tool` names it in error messages.

    The type parameter is that class, imported under TYPE_CHECKING, so that mypy checks each call through `remote`.
    """

    max_silence: SilenceLimit | None = None  # while it is set, a call that is silent for longer counts as a hang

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
        call, folder = [serve.__name__, module], cwd or workspace.scratch
        with theirs, workspace.log.open("ab") as log:
            own, streams = workspace_environment(workspace) | dict(env or {}), [log.fileno()] * 2
            warm, timeout = warm_worker(module, python, env), workspace.tools.timeout
            fork = warm.fork(call, own, str(folder), [*streams, theirs.fileno()], timeout)
            command = [python, BOOT, *call, str(theirs.fileno())]
            self._process: Process = fork or spawn(command, workspace, env=env, cwd=folder, pass_fds=[theirs.fileno()])

    @property
    def remote(self) -> WorkerT:
        """The worker. A call of its methods runs in the child, and a crash, a hang or an exception is raised here."""
        return cast(WorkerT, _Remote(self))

    def send(self, method: str, *arguments: Any) -> None:
        """Starts a call, whose result `receive` must fetch before the next one."""
        try:
            self._connection.send_bytes(pickle.dumps((method, arguments), serve.PICKLE_PROTOCOL))
        except ConnectionError:
            raise exit_error(self.tool, self._process.wait(), self.workspace) from None

    def receive(self) -> Any:
        try:
            wait_for(self._connection.poll, self.tool, self.workspace, self.max_silence)
        except TimedOut:
            self.close()
            raise
        try:
            outcome, value = pickle.loads(self._connection.recv_bytes())
        except (EOFError, ConnectionError):
            raise exit_error(self.tool, self._process.wait(), self.workspace) from None
        if outcome == "user":
            raise UserError(value)
        if outcome in ("tool", "absent"):
            raise (ToolError if outcome == "tool" else Unavailable)(f"{self.tool}: {value}", self.workspace.log)
        return value

    def output(self) -> str:
        """All that has been printed to the log since this child started."""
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


class _Remote:
    def __init__(self, child: Child) -> None:
        self._child = child

    def __getattr__(self, method: str) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            self._child.send(method, *arguments)
            return self._child.receive()

        return call
