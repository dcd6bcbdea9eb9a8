"""The gates on the exported and on the simplified ONNX graph."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from paritygate.pipeline._support.errors import TimedOut, ToolError, Unavailable
from paritygate.pipeline._support.files import write_json
from paritygate.pipeline._support.pretrained import FEATURES
from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline.backends.onnx.sessions import open_onnx
from paritygate.pipeline.convert.fixes import untried_fixes
from paritygate.pipeline.data.features import not_shipped
from paritygate.pipeline.evaluate.network import Network, graph_network
from paritygate.pipeline.judge.accepts import add_probes
from paritygate.pipeline.judge.crashes import crash_cause
from paritygate.pipeline.judge.end_to_end import judge_end_to_end
from paritygate.pipeline.judge.gate import Gate, gate_with_parts
from paritygate.pipeline.judge.original import compare_with_original
from paritygate.pipeline.judge.state_hints import state_hints
from paritygate.pipeline.model.exported import Exported, Graph
from paritygate.pipeline.model.reference import open_reference
from paritygate.pipeline.places.session import Session
from paritygate.schemas.jobs import GateJob
from paritygate.schemas.records import Ranges
from paritygate.schemas.verdict import Verdict

_UNSTABLE = (
    "Even float32's rounding changes its answers, so no runtime can repeat them. Check that the samples and any first "
    "state are real ones. If only the end result matters, gate on that: raise this gate's limits and set `min_metric`."
)


def judge_graph(
    job: GateJob, model: Exported, graph: Graph, before: Graph | None, workspace: Workspace, keep: Path | None = None
) -> Verdict:
    """Gates the exported graph of each network, or with those as `before`, the simplified ones.

    It fills the graph's `gate` folder. The smallest failing subgraph, if one is found, is saved in `keep`.
    """

    def gate_of(name: str) -> Gate:
        own, labels = job.part(name), (before or graph).part(name).labels
        subject = f"{own.model} {'simplify' if before else 'export'}"
        return Gate(subject, "fp32", own, model.part(name), labels, workspace.inside(name))

    gate, networks, exact = gate_with_parts(model, gate_of), {}, {}
    write_json(graph.ranges, Ranges(constants={}, activations={}))  # dvc.yaml expects it of a model in parts too
    for name, own in gate.networks.items():
        earlier = before and before.part(name)
        _judge_single_calls(own, graph.part(name), earlier, keep and keep / name)
        networks[name] = graph_network(own.model, graph.part(name).onnx, workspace)
        exact[name] = exact_network(own.model, earlier, workspace)
    if not before and any(port.name in FEATURES for port in model.whole.index.inputs):
        gate.verdict.warnings += filter(None, [not_shipped(Path(model.job.checkpoint))])
    judge_end_to_end(gate, networks, exact, lambda *_: (_UNSTABLE, False))
    return gate.finish()


def exact_network(model: Exported, passed: Graph | None, workspace: Workspace) -> Network:
    """The quickest form of a network that is known to be right: a graph that has `passed`, or else the reference."""
    return (
        graph_network(model, passed.onnx, workspace) if passed else Network(partial(open_reference, model, workspace))
    )


def _judge_single_calls(gate: Gate, graph: Graph, before: Graph | None, keep: Path | None) -> None:
    model, is_export, indices = gate.model, before is None, gate.model.samples.gated()
    if not gate.can_judge():
        return
    gate.verdict.warnings += compare_with_original(gate) if is_export else ()

    @contextmanager
    def scanning() -> Iterator[Session]:
        """The exported graph is not shipped, so its one pass can carry the range scan at next to no cost."""
        with open_onnx(graph.onnx, model.record.interface, gate.workspace, optimize=True, scan_ranges=True) as session:
            yield session
            write_json(graph.ranges, session.remote.ranges(indices))

    graph.gate.mkdir(parents=True, exist_ok=True)
    plain = graph_network(model, graph.onnx, gate.workspace)
    try:
        evaluation = gate.evaluate(Network(scanning) if is_export else plain, indices)
    except (TimedOut, Unavailable):
        raise
    except ToolError as error:
        gate.verdict.causes.append(crash_cause(model, graph.onnx, error, is_export, gate.workspace))
        return
    gate.keep_outputs(evaluation.trials[0], graph.kept_outputs)
    if before:
        gate.measure_from_previous(evaluation.trials[0], before.kept_outputs)
    gate.verdict.warnings += state_hints(model) if is_export else ()
    gate.explain(
        replace(evaluation, model=gate.single_calls(plain)),
        before.onnx if before else None,
        candidate_graph=graph.onnx,
        may_be_traced=is_export,
        keep=keep,
        another_way=untried_fixes(model),
    )
    gate.explain_metrics(evaluation)
    if is_export and gate.is_clear:
        add_probes(gate, model.record.probed, indices)
