"""Finding this computer's C++ compiler. `plan` imports this, so it imports nothing heavy."""

import os
import shlex
import shutil

GET_ONE = "Install g++ or clang++, or name one in CXX, and run again."


def host_compiler() -> list[str] | None:
    """The command that CXX names, or else the first of the usual ones that is installed."""
    stated = shlex.split(os.environ.get("CXX", ""))
    for name, *options in [stated] if stated else [["c++"], ["g++"], ["clang++"]]:
        if path := shutil.which(name):
            return [path, *options]
    return None
