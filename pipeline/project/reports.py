"""Writing report.html, summary.md and junit.xml.

Each model's part is kept, and a stage renders only its own model's, so that a fleet's time stays linear.
"""

import csv
import io
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from paritygate.pipeline._support.errors import UserError
from paritygate.pipeline._support.files import write_text
from paritygate.pipeline._support.progress import say
from paritygate.pipeline.data.samples import Samples
from paritygate.pipeline.project import layout
from paritygate.pipeline.project.layout import ModelPaths
from paritygate.pipeline.project.receipts import verdict_is_current
from paritygate.pipeline.project.stored import read_job, read_verdict, stored_export
from paritygate.pipeline.report.pages import render_model, render_page, render_whole
from paritygate.pipeline.report.states import GateState
from paritygate.schemas.jobs import ReleaseJob
from paritygate.schemas.verdict import Verdict

_PARTS = layout.CACHE / "report"
_FILES = [layout.REPORT, layout.SUMMARY, layout.JUNIT]


def write_reports(changed: Sequence[str] | None = None) -> None:
    """Writes the three reports. With `changed`, only those models' parts are rendered again."""
    models = sorted(job.stem for job in (layout.PLAN / "release").glob("*.json"))
    if not models:
        raise UserError("Nothing has been planned here, so there is nothing to report. Run `dvc repro`.")
    for model in models:
        if changed is None or model in changed or not (_PARTS / f"{model}.xml").exists():
            states = _gate_states(model)
            for file in _FILES:
                write_text(
                    _PARTS / f"{model}{file.suffix}",
                    render_model(model, states, file.suffix, partial(_shown_samples, model)),
                )
    for file in _FILES:
        parts = [(_PARTS / f"{model}{file.suffix}").read_text(encoding="utf-8") for model in models]
        write_text(file, render_whole(parts, file.suffix))


def write_audit_report(model: str, verdict: Verdict, path: Path) -> None:
    with _never_failing():
        write_text(path, render_page(model, [GateState(verdict.subject, verdict)], partial(_shown_samples, model)))


def refresh_reports(stage: str, key: str) -> None:
    """Brings the reports up to date after one stage. A failure to do so is only a warning."""
    with _never_failing():
        write_reports([json.loads(layout.job_file(stage, key).read_bytes())["model"]])


def refresh_all_reports() -> None:
    with _never_failing():
        write_reports()


def write_plot(verdict: Verdict, path: Path) -> None:
    """Writes each sample's error as CSV, for `dvc plots`."""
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


def _shown_samples(model: str) -> Samples:
    return stored_export(model).samples


def _gate_states(model: str) -> list[GateState]:
    """The model's gates in order. DVC keeps later stages' old verdicts after a failure; those count as not run."""
    paths, states = ModelPaths(model), list[GateState]()
    targets = read_job("release", model, ReleaseJob).targets
    for name, step in [
        ("export", paths.export),
        ("simplify", paths.simplify),
        *((t, paths.target(t)) for t in targets),
    ]:
        blocked = any(state.status != "passed" for state in states[:2])
        current = not blocked and verdict_is_current(step)
        states.append(GateState(name, read_verdict(step) if current else None))
    return states
