"""What the three gate stages share: how a verdict is written, printed and turned into a stamp or a failure."""

import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

from paritygate.pipeline._support.errors import GateError, UserError
from paritygate.pipeline._support.files import fresh_folder, write_json
from paritygate.pipeline.project.layout import REPORT, Step
from paritygate.pipeline.project.receipts import require_current, write_receipt
from paritygate.pipeline.project.reports import write_plot
from paritygate.pipeline.report.text import describe_verdict
from paritygate.schemas.verdict import Verdict


def run_gate(step: Step, job_path: Path, judge: Callable[[], Verdict], covered: Sequence[Path], labels: Step) -> None:
    """The stamp covers only what passed, and not the limits: a new threshold then reruns nothing but its gate."""
    for stale in step.stamp, step.verdict:
        stale.unlink(missing_ok=True)
    shutil.rmtree(step.diagnosis, ignore_errors=True)
    require_current(step.receipt)
    fresh_folder(step.gate)
    verdict = judge()
    write_json(step.verdict, verdict)
    write_plot(verdict, step.plot)
    write_receipt(
        step.gate_receipt, job_path, step.output, step.verdict, step.gate, *filter(Path.exists, [labels.receipt])
    )
    print(describe_verdict(verdict), flush=True)
    if not verdict.passed:
        print(f"  Report: {REPORT}", flush=True)
        raise UserError if verdict.refused else GateError
    write_receipt(step.stamp, step.output, *covered)
