"""The child's side of `Child`: it calls the methods of one worker as the parent asks, and sends back the results."""

import ctypes
import importlib
import pickle
import re
import traceback
from multiprocessing.connection import Connection
from typing import Any

from paritygate.pipeline._support.errors import ToolError, UserError

PICKLE_PROTOCOL = 4  # with 5, numpy 1.26 cannot read numpy 2's arrays
MAX_REASON = 600


def main(module: str, descriptor: str) -> None:
    """Serves `module.Worker()` over the connection with that file descriptor, until the parent closes it."""
    connection = Connection(int(descriptor))
    worker, failure = None, None
    try:
        worker = importlib.import_module(module).Worker()
    except Exception as error:
        failure = error
    while True:
        try:
            method, arguments = pickle.loads(connection.recv_bytes())
        except EOFError:
            return
        reply: tuple[str, Any]
        try:
            if failure:
                raise failure
            reply = "value", getattr(worker, method)(*arguments)
        except UserError as error:
            traceback.print_exc()
            reply = "user", str(error)
        except Exception as error:
            traceback.print_exc()
            text = error.reason if isinstance(error, ToolError) else str(error) or type(error).__name__
            if text.startswith("Traceback"):  # rknn-toolkit2 raises the whole of one as its message
                text = re.split(r"\n(?=\S)", text.strip())[-1]
            # A runner raises ConnectionError where its device is not there.
            absent = error is failure or isinstance(error, ConnectionError | ImportError)
            reply = "absent" if absent else "tool", " ".join(text.split())[:MAX_REASON]
        ctypes.CDLL(None).fflush(None)  # the parent reads what native code has printed
        connection.send_bytes(pickle.dumps(reply, PICKLE_PROTOCOL))
