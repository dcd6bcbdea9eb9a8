"""The gate and the diagnosis on a file that was converted elsewhere."""

from collections.abc import Callable
from pathlib import Path

from paritygate.pipeline.backends import BACKENDS, backend_named
from paritygate.pipeline.backends.adopting import Adoption, MisfitInput
from paritygate.pipeline.backends.onnx import adopt_onnx_file
from paritygate.pipeline.backends.session import Session
from paritygate.pipeline.errors import GateError, UserError
from paritygate.pipeline.exported import Exported
from paritygate.pipeline.gating.fp16_range import range_warnings
from paritygate.pipeline.gating.trial import Trial
from paritygate.pipeline.layout import DIAGNOSIS
from paritygate.pipeline.process.workspace import stage_workspace
from paritygate.pipeline.receipts import require_current, require_passed
from paritygate.pipeline.report.text import printable
from paritygate.pipeline.report.write import write_audit_report
from paritygate.pipeline.settings.plan import Planner
from paritygate.schemas.verdict import Verdict

FOLDER = DIAGNOSIS / "_audit"
REPORT = FOLDER / "report.html"


def check_file(file: Path) -> None:
    _adopter(file)
    if not file.is_file():
        raise UserError(f"{file} does not exist. Give the path of a .onnx, .param or .mnn file.")


def audit(planner: Planner, name: str, file: Path, precision: str) -> Verdict:
    model = Exported(name)
    require_current(model.paths.export.receipt)
    references, indices = model.samples.references(model.reference, planner.kinds(name)), model.samples.gated()
    with stage_workspace(f"audit@{name}") as workspace:
        trial = Trial(printable(file.name), precision, model, references, workspace)
        if refusal := trial.refusal():
            return refusal
        first = indices[0]
        adoption = Adoption(
            file, model.record.interface, model.samples.stored[first], model.reference[first], workspace
        )
        try:
            open_file = _adopter(file)(adoption, precision)
        except MisfitInput as misfit:
            return Verdict(passed=False, subject=trial.subject, precision=precision, causes=[misfit.cause])
        trial.run("model", open_file, indices, planner.limits(name, precision), workspace.scratch / "got.bin").close()
        verdict = trial.verdict(planner.stated(name, precision))
        verdict.warnings += range_warnings(model.paths, precision)
        own_graph = file if file.suffix.lower() == ".onnx" else None
        graph = _sound_graph(model)
        trial.explain(verdict, graph, candidate_graph=own_graph, may_be_traced=not graph, keep=FOLDER / "subgraph")
    write_audit_report(name, verdict, REPORT)
    return verdict


def _adopter(file: Path) -> Callable[[Adoption, str], Callable[[], Session]]:
    suffix = file.suffix.lower()
    if suffix == ".onnx":
        return adopt_onnx_file
    for backend in map(backend_named, BACKENDS):
        if suffix == Path(backend.files[0]).suffix:
            if not backend.runs_saved_files:
                raise UserError(f"{file} cannot run on this host. Run it on a board, then use `paritygate compare`.")
            return backend.adopt
    raise UserError(f"{file} is not a model that `audit` reads. Give a .onnx, .param or .mnn file.")


def _sound_graph(model: Exported) -> Path | None:
    for step in model.paths.simplify, model.paths.export:
        try:
            require_passed(model.paths.export, step)
            return step.onnx
        except GateError:
            continue
    return None
