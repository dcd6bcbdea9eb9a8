"""`paritygate-stage STAGE [KEY]`, which dvc.yaml calls. It is apart from the main command so that it starts fast."""

import gc
import os
import sys
from importlib import import_module

from paritygate.pipeline.errors import ParitygateError, UserError, exit_on_error
from paritygate.pipeline.process.lifetime import die_with_parent

PLAIN_STAGES = ["plan", "example"]
KEYED_STAGES = ["calibrate", "export", "gate_export", "simplify", "gate_simplify", "convert", "gate_target", "release"]


def main() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the cores are for the child processes
    if tie := die_with_parent():  # a killed `dvc` would leave its stage running beside the next run
        tie()
    gc.set_threshold(200_000)  # a stage is short, and most of it is imports
    with exit_on_error():
        stage, *key = sys.argv[1:] or [""]
        if stage not in (KEYED_STAGES if key else PLAIN_STAGES) or len(key) > 1:
            raise UserError("paritygate-stage is called by dvc.yaml. Run `dvc repro`, or see `paritygate --help`.")
        run_stage(stage, *key)
    gc.freeze()  # or the interpreter would collect everything once more as it exits


def run_stage(stage: str, *key: str) -> None:
    try:
        import_module(f"paritygate.stages.{stage}").run(*key)
    except ParitygateError:
        if key:
            from paritygate.pipeline.report.write import refresh_reports

            refresh_reports(stage, *key)
        raise
