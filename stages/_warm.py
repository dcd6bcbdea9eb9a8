"""The warm process from which stages are forked. It imports only the standard library, as `main` must."""

import os
import sys

from paritygate.pipeline._support.process.warm import WarmProcess

_OF_ONE_STAGE = ("DVC_STAGE", "DVC_NO_ANALYTICS", "PARITYGATE_THREADS", "PWD", "OLDPWD", "SHLVL", "_")


def warm_stage_process() -> WarmProcess:
    shared = {name: value for name, value in os.environ.items() if name not in _OF_ONE_STAGE}
    return WarmProcess([sys.executable], f"{__package__}._preloading", {"OPENBLAS_NUM_THREADS": "1"} | shared)
