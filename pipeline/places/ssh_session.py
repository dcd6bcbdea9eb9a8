"""Sending a bundle over one ssh connection, running it there, and measuring what it costs."""

import json
import os
import re
import shlex
import shutil
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from paritygate.pipeline._support.errors import ToolError, Unavailable
from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline.places.base import Runnable
from paritygate.pipeline.places.served import Served, ServedSession
from paritygate.pipeline.places.session import Session
from paritygate.schemas.verdict import Measured

PYTHON_VARIABLE = "PARITYGATE_SSH_PYTHON"
# No question can be answered, so an unknown host key is refused. A link that has gone silent ends in a minute.
_OPTIONS = ["-T", "-oBatchMode=yes", "-oConnectTimeout=30", "-oServerAliveInterval=15", "-oServerAliveCountMax=4"]
_RUN_FIRST_LINE = "import json, sys; exec(json.loads(sys.stdin.buffer.raw.readline()))"
_CLEAN_UP_SECONDS = 5
_CORES = {"d03": "A53", "d04": "A35", "d05": "A55", "d07": "A57", "d08": "A72", "d09": "A73", "d0a": "A75"}
_CORES |= {"d0b": "A76", "d0d": "A77", "d41": "A78", "d44": "X1", "d46": "A510", "d47": "A710", "d48": "X2"}


def open_over_ssh(host: str, ran_on: str, model: Runnable, workspace: Workspace) -> Session:
    """Loads the model on the host. It raises Unavailable if the host, its Python or the runtime is not there."""
    assert model.runtime
    if not shutil.which("ssh"):
        raise Unavailable("There is no `ssh` on this computer. Install an OpenSSH client.")
    python = os.environ.get(PYTHON_VARIABLE) or workspace.tools.ssh_python or "python3"
    remote = shlex.join([python.removeprefix("~/"), "-c", _RUN_FIRST_LINE])  # a command starts in the home folder
    child = _Connection(f"ssh {host}", ["ssh", *_OPTIONS, "--", host, remote], os.environ, workspace)
    with Session.starting(child):
        child.write(_line(Path(__file__).with_name("ssh_remote.py").read_text(encoding="utf-8")))
        try:
            child.message()
        except ToolError as error:
            fix = f"Make `ssh {host} {python} -V` work with no question asked. tools.ssh_python names another Python."
            raise Unavailable(f"{error.reason}.\n  Fix: {fix}", workspace.log) from None
        files = model.as_bundle()
        child.write(_line([[name, len(data)] for name, data in files.items()]), *files.values())
    try:
        return _RemoteSession(child, model.interface, ran_on)
    except ToolError:
        if not (reason := child.last_error_line()).startswith(("ModuleNotFoundError", "ImportError")):
            raise
        needed = f"{model.runtime.package} {model.runtime.version} and numpy"
        fix = f"Install {needed} there, or name the Python that has them in tools.ssh_python."
        raise Unavailable(f"{python} on {host} cannot run it: {reason}.\n  Fix: {fix}", workspace.log) from None


def _line(value: object) -> bytes:
    return json.dumps(value).encode() + b"\n"


class _Connection(Served):
    def write(self, *parts: bytes) -> None:
        with suppress(OSError):  # the next message then finds out what became of it
            self.requests.writelines(parts)
            self.requests.flush()

    def close(self) -> None:
        self.finish(_CLEAN_UP_SECONDS)
        super().close()


class _RemoteSession(ServedSession):
    @property
    def seconds(self) -> float:
        return sum(cost["seconds"] for cost in self.child.costs)

    def measured(self) -> Measured | None:
        if not (costs := self.child.costs):
            return None
        return Measured(
            cpu=describe_cpu(self.about["machine"], self.about["cpuinfo"]),
            runtime_version=self.about["version"],
            peak_memory_mb=round(costs[-1]["peak_bytes"] / 1e6, 1),
            **latencies([cost["seconds"] for cost in costs]),
        )


def latencies(seconds: list[float]) -> dict[str, Any]:
    """The median and the 95th percentile, as fields of `Measured`."""
    times = seconds[1:] or seconds  # the first run also allocates and tunes
    median, p95 = (float(f"{1000 * one:.3g}") for one in np.percentile(times, [50, 95]))
    return {"median_ms": median, "p95_ms": p95}


def describe_cpu(machine: str, cpuinfo: str) -> str:
    """The cores that /proc/cpuinfo lists, as in `4 × Cortex-A55, 4 × Cortex-A76 (aarch64)`."""
    parts = re.findall(r"^CPU part\s*: 0x(\w+)", cpuinfo, re.MULTILINE)
    names = [f"Cortex-{_CORES[part]}" if part in _CORES else f"Arm part 0x{part}" for part in parts]
    cores = Counter(names or re.findall(r"^model name\s*: (.+)", cpuinfo, re.MULTILINE))
    return f"{', '.join(f'{count} × {name}' for name, count in cores.items())} ({machine})" if cores else machine
