"""`paritygate-stage STAGE [KEY]`, which dvc.yaml calls. It is apart from the main command so that it starts fast."""

import os
import sys
from importlib import import_module

from paritygate.pipeline.errors import UserError, exit_on_error

STAGES = [
    "plan",
    "calibrate",
    "export",
    "gate_export",
    "simplify",
    "gate_simplify",
    "convert",
    "gate_target",
    "release",
    "example",
]


def main() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the cores are for the child processes
    with exit_on_error():
        stage, *key = sys.argv[1:] or [""]
        if stage not in STAGES or len(key) != (stage not in ("plan", "example")):
            raise UserError("paritygate-stage is called by dvc.yaml. Run `dvc repro`, or see `paritygate --help`.")
        import_module(f"paritygate.stages.{stage}").run(*key)
