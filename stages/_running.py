"""Running one stage in this process."""

from importlib import import_module

from paritygate.pipeline._support.errors import ParitygateError, UserError
from paritygate.pipeline._support.process.command import command_context

PLAIN_STAGES = ["plan", "example"]
KEYED_STAGES = ["calibrate", "export", "gate_export", "simplify", "gate_simplify", "convert", "gate_target", "release"]


def main(stage: str = "", *key: str) -> None:
    """Runs the stage as a whole program: an error is printed, and becomes the exit code."""
    with command_context():
        if stage not in (KEYED_STAGES if key else PLAIN_STAGES) or len(key) > 1:
            raise UserError("paritygate-stage is called by dvc.yaml. Run `dvc repro`, or see `paritygate --help`.")
        run_stage(stage, *key)


def run_stage(stage: str, *key: str) -> None:
    """Runs the stage, and if it fails, brings the reports up to date before the error goes on."""
    try:
        import_module(f"paritygate.stages.{stage}").run(*key)
    except ParitygateError:
        if key:
            from paritygate.pipeline.project.reports import refresh_reports

            refresh_reports(stage, *key)
        raise
