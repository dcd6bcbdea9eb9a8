"""`paritygate audit`: gating a file that was converted elsewhere against one of the project's models."""

from contextlib import suppress
from pathlib import Path

from paritygate.pipeline._support.errors import GateError
from paritygate.pipeline.judge.audit import audit_file
from paritygate.pipeline.judge.fp16_range import range_warnings
from paritygate.pipeline.model.exported import Graph, Graphs
from paritygate.pipeline.project.layout import DIAGNOSIS, ModelPaths
from paritygate.pipeline.project.receipts import require_current, require_passed
from paritygate.pipeline.project.reports import write_audit_report
from paritygate.pipeline.project.stored import stored_graphs
from paritygate.pipeline.project.workspaces import stage_workspace
from paritygate.pipeline.settings.jobs import gate_job
from paritygate.schemas.params import Params
from paritygate.schemas.verdict import Verdict

_FOLDER = DIAGNOSIS / "_audit"
AUDIT_REPORT = _FOLDER / "report.html"


def audit(params: Params, model: str, file: Path, precision: str, part: str = "") -> Verdict:
    """Returns the verdict, and writes its page to AUDIT_REPORT. With no `part`, the file's own is looked for."""
    require_current(ModelPaths(model).export.receipt)
    graphs, job = stored_graphs(model), gate_job(params, model, precision)
    with stage_workspace(f"audit@{model}") as workspace:
        verdict = audit_file(
            job, graphs.model, part, file, precision, _passed_graph(graphs), workspace, _FOLDER / "subgraph"
        )
    if verdict.runs:
        verdict.warnings += range_warnings(graphs.exported, precision)
        write_audit_report(model, verdict, AUDIT_REPORT)
    return verdict


def _passed_graph(graphs: Graphs) -> Graph | None:
    paths = ModelPaths(graphs.model.job.model)
    for step, graph in (paths.simplify, graphs.simplified), (paths.export, graphs.exported):
        with suppress(GateError):
            require_passed(paths.export, step)
            return graph
    return None
