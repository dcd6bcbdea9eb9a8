"""Writing report.html, summary.md and junit.xml.

Each model's part is kept, and a stage renders only its own model's, so that a fleet's time stays linear.
"""

import csv
import io
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from paritygate.pipeline import layout
from paritygate.pipeline.errors import UserError
from paritygate.pipeline.files import write_text
from paritygate.pipeline.progress import say
from paritygate.pipeline.report import text
from paritygate.pipeline.report.model import GateState, gate_states
from paritygate.schemas.verdict import Verdict

_TEMPLATES = Path(__file__).with_name("templates")
_PARTS = layout.CACHE / "report"
_FILES = [layout.REPORT, layout.SUMMARY, layout.JUNIT]


def write_reports(changed: Sequence[str] | None = None) -> None:
    models = sorted(job.stem for job in (layout.PLAN / "release").glob("*.json"))
    if not models:
        raise UserError("Nothing has been planned here, so there is nothing to report. Run `dvc repro`.")
    for model in models:
        if changed is None or model in changed or not (_PARTS / f"{model}.xml").exists():
            states = gate_states(model)
            for file in _FILES:
                write_text(_PARTS / f"{model}{file.suffix}", _render_part(model, states, file.suffix))
    for file in _FILES:
        parts = [(_PARTS / f"{model}{file.suffix}").read_text(encoding="utf-8") for model in models]
        write_text(file, _render(f"whole{file.suffix}.j2", parts=parts))


def write_audit_report(model: str, verdict: Verdict, path: Path) -> None:
    with _never_failing():
        part = _render_part(model, [GateState(verdict.subject, verdict)], ".html")
        write_text(path, _render("whole.html.j2", parts=[part]))


def refresh_reports(stage: str, key: str) -> None:
    with _never_failing():
        write_reports([json.loads(layout.job_file(stage, key).read_bytes())["model"]])


def refresh_all_reports() -> None:
    with _never_failing():
        write_reports()


def write_plot(verdict: Verdict, path: Path) -> None:
    """Error per sample, for `dvc plots`."""
    table = io.StringIO()
    rows = csv.writer(table, lineterminator="\n")
    rows.writerow(["sample", "error"])
    by_size: dict[str | None, list[list[float]]] = {}
    for output in verdict.runs[0].outputs if verdict.runs else ():
        by_size.setdefault(output.size, []).append(output.sample_errors)
    rows.writerows(enumerate(max(errors) for outputs in by_size.values() for errors in zip(*outputs, strict=True)))
    write_text(path, table.getvalue())


@contextmanager
def _never_failing() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # a report must not change a verdict or a release
        say(f"  Warning: the report could not be written: {error}")


def _render_part(model: str, states: list[GateState], suffix: str) -> str:
    from paritygate.pipeline.calibration.samples import Samples
    from paritygate.pipeline.gate.runs import allowance_used
    from paritygate.pipeline.report import figures

    samples = cache(lambda: Samples(layout.ModelPaths(model).calibrate.output))
    return _render(
        f"model{suffix}.j2",
        model=model,
        gates=states,
        figures=figures,
        allowance_used=allowance_used,
        thumbnail=cache(lambda index: figures.thumbnail(samples(), index)),
    )


def _render(template: str, **values: Any) -> str:
    from paritygate.pipeline.templates import render

    filters: dict[str, Any] = {"number": text.number, "printable": text.printable, "markdown": text.as_markdown}
    page = render(_TEMPLATES / template, filters, text=text, **values)
    return re.sub(r"[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]", "?", page)  # XML cannot hold these at all
