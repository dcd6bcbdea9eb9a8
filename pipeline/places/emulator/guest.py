"""The warm process on the emulator, where importing numpy takes longer than a small model's samples do."""

import argparse  # noqa: F401
import os
import pkgutil  # noqa: F401
import platform  # noqa: F401
import runpy
import sys

import numpy  # noqa: F401


def main(*command: str) -> None:
    """Runs a script with its arguments. Its standard output is a socket, which becomes its input too."""
    os.dup2(1, 0)
    sys.argv = list(command)
    runpy.run_path(command[0], run_name="__main__")
