"""`paritygate-stage STAGE [KEY]`, which dvc.yaml calls. It is apart from the main command so that it starts fast."""

import sys
from importlib import import_module

from paritygate.pipeline.errors import ParitygateError, UserError
from paritygate.pipeline.process.command import whole_process
from paritygate.pipeline.process.lifetime import die_with_parent

PLAIN_STAGES = ["plan", "example"]
KEYED_STAGES = ["calibrate", "export", "gate_export", "simplify", "gate_simplify", "convert", "gate_target", "release"]


def main() -> None:
    if tie := die_with_parent():  # a killed `dvc` would leave its stage running beside the next run
        tie()
    with whole_process():
        stage, *key = sys.argv[1:] or [""]
        if stage not in (KEYED_STAGES if key else PLAIN_STAGES) or len(key) > 1:
            raise UserError("paritygate-stage is called by dvc.yaml. Run `dvc repro`, or see `paritygate --help`.")
        run_stage(stage, *key)


def run_stage(stage: str, *key: str) -> None:
    try:
        import_module(f"paritygate.stages.{stage}").run(*key)
    except ParitygateError:
        if key:
            from paritygate.pipeline.report.write import refresh_reports

            refresh_reports(stage, *key)
        raise
