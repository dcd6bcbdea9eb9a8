"""Starting a vendor's process: a minimal environment, output to the log, and an end with its parent's."""

import os
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from paritygate.pipeline._support.errors import TimedOut, ToolError
from paritygate.pipeline._support.process.lifetime import die_with_parent
from paritygate.pipeline._support.process.workspace import Workspace

# Nothing else is inherited: RKNN copies uninitialised memory into its files, so a secret could end up in a release.
_INHERITED = ("PATH", "HOME", "LD_LIBRARY_PATH", "XDG_RUNTIME_DIR", "VK_DRIVER_FILES", "VK_ICD_FILENAMES")
# Runtimes free and allocate the same large buffers for each sample; keeping them spares the page faults.
_KEEP_MEMORY = f"glibc.malloc.hugetlb=1:glibc.malloc.mmap_threshold={2**25}:glibc.malloc.trim_threshold={2**28}"
_FIXED = {
    "OMP_WAIT_POLICY": "PASSIVE",  # a spinning thread starves the parent, and stages that run beside it
    "GOMP_SPINCOUNT": "2000",  # with none, torch is a quarter slower; with 30,000, three times slower on a busy machine
    "GLIBC_TUNABLES": _KEEP_MEMORY,
    "OPENBLAS_NUM_THREADS": "1",
    "PYTHONUTF8": "1",
    "PYTHONUNBUFFERED": "1",
    "PYTHONHASHSEED": "0",
    "TQDM_DISABLE": "1",
    "CUDA_VISIBLE_DEVICES": "",
}
OFFLINE = {
    "ORT_DISABLE_TELEMETRY": "1",  # onnxruntime 1.32 reports to Microsoft by default, on Linux too
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "YOLO_OFFLINE": "1",
    "YOLO_AUTOINSTALL": "false",
}
_POLL_SECONDS = 1.0

SilenceLimit = Callable[[str], float]  # from a tool's last line, the seconds that it may then be silent


class Process(Protocol):
    """A process in a group of its own: a new one, or the fork of a warm one."""

    pid: int

    def wait(self, timeout: float | None = None) -> int: ...


def tool_environment(env: Mapping[str, str] | None = None) -> dict[str, str]:
    """The variables that every child gets, whatever its workspace, with `env` over them."""
    inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    return inherited | OFFLINE | _FIXED | dict(env or {})


def workspace_environment(workspace: Workspace) -> dict[str, str]:
    # Ultralytics would otherwise read, and rewrite, the user's own settings, which may hold a key to its service.
    folders = dict.fromkeys(["TMPDIR", "YOLO_CONFIG_DIR"], str(workspace.scratch))
    return folders | {"OMP_NUM_THREADS": str(workspace.threads)}


def spawn(
    command: Sequence[str],
    workspace: Workspace,
    *,
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
    pass_fds: Sequence[int] = (),
) -> Process:
    """Starts a command in the scratch folder, or in `cwd`, with its output appended to the workspace's log."""
    with workspace.log.open("ab") as log:
        return subprocess.Popen(
            command,
            cwd=cwd or workspace.scratch,
            env=workspace_environment(workspace) | tool_environment(env),
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            pass_fds=pass_fds,
            start_new_session=True,
            preexec_fn=die_with_parent(),
        )


def stop(process: Process) -> None:
    """Kills the process and all that it has started, and waits for it."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def exit_error(tool: str, code: int, workspace: Workspace) -> ToolError:
    """The error for a tool that has exited with `code` or, if that is negative, by that signal."""
    how = f"crashed ({signal.Signals(-code).name})" if code < 0 else f"stopped with exit code {code}"
    return ToolError(f"{tool} {how}", workspace.log)


def timeout_error(tool: str, workspace: Workspace, seconds: float | None = None) -> TimedOut:
    return TimedOut(
        f"{tool} gave no answer in {seconds or workspace.tools.timeout:.4g} s and was stopped; "
        f"if the model needs longer, raise tools.timeout{f' above {workspace.tools.timeout:g}' if seconds else ''}",
        workspace.log,
    )


def wait_for(
    is_done: Callable[[float], bool], tool: str, workspace: Workspace, max_silence: SilenceLimit | None
) -> None:
    """Polls `is_done`, which takes the seconds to wait, until it returns True.

    It raises TimedOut after `tools.timeout`, or once the log has been silent for longer than `max_silence` allows.
    """
    start = changed = time.monotonic()
    length, timeout = -1, workspace.tools.timeout
    while not is_done(min(_POLL_SECONDS, timeout)):
        if (now := time.monotonic()) - start >= timeout:
            raise timeout_error(tool, workspace)
        if (size := workspace.log.stat().st_size) != length:
            length, changed = size, now
        elif max_silence and now - changed > (allowed := max_silence(_last_line(workspace.log))):
            raise timeout_error(tool, workspace, allowed)


def _last_line(log: Path) -> str:
    with log.open("rb") as file:
        file.seek(max(log.stat().st_size - 2**16, 0))
        return file.read().decode(errors="replace").rstrip().rpartition("\n")[2]


def run_program(
    tool: str, command: Sequence[str], workspace: Workspace, max_silence: SilenceLimit | None = None
) -> None:
    """Runs a command to its end. It raises ToolError if that fails or hangs."""
    process = spawn(command, workspace)

    def has_ended(seconds: float) -> bool:
        with suppress(subprocess.TimeoutExpired):
            process.wait(seconds)
            return True
        return False

    try:
        wait_for(has_ended, tool, workspace, max_silence)
        if code := process.wait():
            raise exit_error(tool, code, workspace)
    finally:
        stop(process)
