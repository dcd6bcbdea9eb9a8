"""The set-up and the error handling that every command and stage runs within."""

import gc
import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from paritygate.pipeline._support.errors import exit_on_error


@contextmanager
def command_context() -> Iterator[None]:
    """Sets this process up for a command or a stage, and turns an error into its message and exit code."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the cores are for the child processes
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")  # an ASCII terminal has no ✓
    gc.set_threshold(200_000)  # much of a run is imports, which leave no garbage
    try:
        with exit_on_error():
            yield
    finally:
        gc.freeze()  # or the interpreter would collect everything once more as it exits
