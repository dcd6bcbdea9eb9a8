"""`run.py --serve`: running samples that come on standard input. The emulator and ssh hosts are gated this way."""

from __future__ import annotations

import json
import platform
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

MESSAGE = b"paritygate message "


def send(stream: Any, fields: dict[str, Any], arrays: dict[str, Any]) -> None:
    """Writes one message: a line of JSON, and then the arrays' bytes."""
    listed = [[name, array.dtype.str, array.shape] for name, array in arrays.items()]
    stream.write(MESSAGE + json.dumps([fields, listed]).encode() + b"\n")
    for array in arrays.values():
        stream.write(array.tobytes())
    stream.flush()


def receive(stream: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """Reads the next message, past whatever a shell or a runtime has printed. It raises EOFError if there is none."""
    line = next((line for line in stream if MESSAGE in line), b"")
    if not line.endswith(b"\n"):
        raise EOFError
    fields, listed = json.loads(line.partition(MESSAGE)[2])
    arrays = {}
    for name, dtype, shape in listed:
        data = bytearray(int(np.prod(shape)) * np.dtype(dtype).itemsize)
        if stream.readinto(data) < len(data):
            raise EOFError
        arrays[name] = np.frombuffer(data, dtype).reshape(shape)
    return fields, arrays


def serve(model: Any, replies: Any) -> None:
    """Describes the machine, then answers each message with the model's outputs and their cost."""
    import resource

    details = Path("/proc/cpuinfo").read_text() if Path("/proc/cpuinfo").exists() else ""
    about = {"options": model.options, "version": model.version, "machine": platform.machine(), "cpuinfo": details}
    send(replies, about, {})
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        changes, inputs = receive(sys.stdin.buffer)
        model.spec.update(changes)
        start = time.perf_counter()
        outputs = model.run(inputs) if inputs else {}
        seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        send(replies, {"seconds": seconds, "peak_bytes": peak * (1 if sys.platform == "darwin" else 1024)}, outputs)
