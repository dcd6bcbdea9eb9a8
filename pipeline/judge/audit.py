"""The gate and the diagnosis on a file that was converted elsewhere."""

from collections.abc import Callable
from pathlib import Path

from paritygate.pipeline._support.errors import UserError
from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline._support.text import printable
from paritygate.pipeline.backends import BACKENDS, backend_named
from paritygate.pipeline.backends.adopting import Adoption, MisfitInput
from paritygate.pipeline.backends.onnx.sessions import adopt_onnx_file
from paritygate.pipeline.data.labels.read import read_labels
from paritygate.pipeline.judge.trial import Trial
from paritygate.pipeline.judge.whole.base import ALONE, Findings
from paritygate.pipeline.judge.whole.graphs import judge_opened
from paritygate.pipeline.judge.whole.streams import WholeStreams
from paritygate.pipeline.model.exported import Exported, Graph
from paritygate.pipeline.places.session import Session
from paritygate.schemas.jobs import GateJob
from paritygate.schemas.verdict import Verdict


def check_file(file: Path) -> None:
    """Raises UserError unless the file exists and is of a kind that can be audited here."""
    _adopter(file)
    if not file.is_file():
        raise UserError(f"{file} does not exist. Give the path of a .onnx, .param or .mnn file.")


def audit_file(
    job: GateJob, model: Exported, file: Path, precision: str, sound: Graph | None, workspace: Workspace, keep: Path
) -> Verdict:
    """Gates `file` against the model. `sound` is a graph that has passed its gate, if any has; the diagnosis uses it.

    The smallest failing subgraph, if one is found, is saved in `keep`.
    """
    labels = read_labels(job.kinds, model.samples.index)
    trial = Trial(printable(file.name), precision, model, model.references(job.kinds), workspace, labels, job.labels)
    if refusal := trial.refusal():
        return refusal
    indices = model.samples.gated()
    adoption = Adoption(
        file, model.record.interface, model.samples.stored[indices[0]], model.reference[indices[0]], workspace
    )
    try:
        open_file = _adopter(file)(adoption, precision)
    except MisfitInput as misfit:
        return Verdict(passed=False, subject=trial.subject, precision=precision, causes=[misfit.cause])
    trial.run("model", open_file, indices, job.limits).close()
    whole = Findings()
    if model.job.state and not trial.failed():
        fix = "Convert it at a higher precision, or list it as a target, whose gate tries what mends it."
        whole = judge_opened(WholeStreams(model, job, trial.scorer, workspace), {ALONE: open_file}, precision, fix)
    verdict, own_graph = trial.verdict(job.stated, whole=whole), file if file.suffix.lower() == ".onnx" else None
    trial.explain(verdict, sound.onnx if sound else None, candidate_graph=own_graph, may_be_traced=not sound, keep=keep)
    trial.explain_metrics(verdict)
    return verdict


def _adopter(file: Path) -> Callable[[Adoption, str], Callable[[], Session]]:
    suffix = file.suffix.lower()
    if suffix == ".onnx":
        return adopt_onnx_file
    for backend in map(backend_named, BACKENDS):
        if suffix == Path(backend.files[0]).suffix:
            backend.require_adoptable(file)
            return backend.adopt
    raise UserError(f"{file} is not a model that `audit` reads. Give a .onnx, .param or .mnn file.")
