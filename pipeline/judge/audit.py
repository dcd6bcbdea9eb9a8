"""The gate and the diagnosis on a file that was converted elsewhere."""

import math
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from paritygate.pipeline._support.errors import ParitygateError, UserError, choose_from, some
from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline._support.text import printable
from paritygate.pipeline.backends import BACKENDS, backend_named
from paritygate.pipeline.backends.adopting import Adoption, InputMismatch
from paritygate.pipeline.backends.onnx.sessions import adopt_onnx_file
from paritygate.pipeline.data.labels.read import read_labels
from paritygate.pipeline.evaluate.engine import evaluate
from paritygate.pipeline.evaluate.network import Network
from paritygate.pipeline.judge.end_to_end import judge_end_to_end
from paritygate.pipeline.judge.gate import Gate, gate_with_parts
from paritygate.pipeline.judge.graph import exact_network
from paritygate.pipeline.model.exported import Exported, Graph
from paritygate.pipeline.places.host import Host
from paritygate.pipeline.places.session import Session
from paritygate.schemas.jobs import GateJob
from paritygate.schemas.verdict import Verdict

_MORE_EXACT = "Convert it at a higher precision, or list it as a target, whose gate tries what mends it."


def check_file(file: Path) -> None:
    """Raises UserError unless the file exists and is of a kind that can be audited here."""
    _adopter(file)
    if not file.is_file():
        raise UserError(f"{file} does not exist. Give the path of a .onnx, .param or .mnn file.")


def audit_file(
    job: GateJob,
    model: Exported,
    part: str,
    file: Path,
    precision: str,
    passed: Graph | None,
    workspace: Workspace,
    keep: Path,
) -> Verdict:
    """Gates `file` as one network of the model: as `part`, or else as the one that it fits best.

    `passed` is a graph that has passed its gate, if any has; the diagnosis uses it. The smallest failing subgraph, if
    one is found, is saved in `keep`.
    """
    if part and part not in job.parts:
        raise UserError(f"models.{job.model} has no part `{part}`. {choose_from(part, job.parts)}")

    def gate_of(name: str) -> Gate:
        own, exported = job.part(name), model.part(name)
        labels, subject = (
            read_labels(own.kinds, exported.samples.index),
            f"{file.name} as {name}" if name else file.name,
        )
        return Gate(printable(subject), precision, own, exported, labels, workspace.inside(name))

    gate = gate_with_parts(model, gate_of)
    exact = {
        name: exact_network(one.model, passed and passed.part(name), workspace) for name, one in gate.networks.items()
    }
    name = part or _best_fit(gate, file)
    own, graph = gate.networks[name], passed.part(name).onnx if passed else None
    gate.parts = {name: own} if gate.parts else {}
    if not own.can_judge():
        return gate.finish()
    try:
        network = _adopted(own, file)
    except InputMismatch as misfit:
        own.verdict.causes.append(misfit.cause)
        return gate.finish()
    evaluation, own_graph = (
        own.evaluate(network, own.model.samples.gated()),
        file if file.suffix.lower() == ".onnx" else None,
    )
    own.explain(evaluation, graph, candidate_graph=own_graph, may_be_traced=not passed, keep=keep)
    own.explain_metrics(evaluation)
    judge_end_to_end(gate, exact | {name: network}, exact, lambda *_: (_MORE_EXACT, False))
    return gate.finish()


def _adopted(gate: Gate, file: Path) -> Network:
    model, first = gate.model, gate.model.samples.gated()[0]
    adoption = Adoption(
        file, model.record.interface, model.samples.stored[first], model.reference[first], gate.workspace
    )
    return Network(_adopter(file)(adoption, gate.verdict.precision))


def _best_fit(gate: Gate, file: Path) -> str:
    """The network whose outputs the file comes closest to, on one sample."""
    errors = {}
    for name, own in gate.networks.items() if len(gate.networks) > 1 else ():
        with suppress(ParitygateError):
            model, first = own.single_calls(_adopted(own, file)), own.model.samples.gated()[0]
            errors[name] = evaluate(model, [first], [Host()], own.job.limits, own.workspace).trials[0].errors[first]
    if len(gate.networks) > 1 and min(errors.values(), default=math.inf) == math.inf:
        names = [f"{gate.job.model}.parts.{name}" for name in gate.networks]
        raise UserError(f"{file} fits no part of the model. To see why, audit it as one of {some(names)}.")
    return min(gate.networks, key=lambda name: errors.get(name, math.inf))


def _adopter(file: Path) -> Callable[[Adoption, str], Callable[[], Session]]:
    suffix = file.suffix.lower()
    if suffix == ".onnx":
        return adopt_onnx_file
    for backend in map(backend_named, BACKENDS):
        if suffix == Path(backend.files[0]).suffix:
            backend.require_adoptable(file)
            return backend.adopt
    raise UserError(f"{file} is not a model that `audit` reads. Give a .onnx, .param or .mnn file.")
