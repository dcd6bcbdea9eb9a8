"""The gates on the exported and on the simplified ONNX graph."""

from functools import partial
from pathlib import Path

from paritygate.pipeline._support.files import write_json
from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline.backends.onnx.sessions import open_onnx
from paritygate.pipeline.convert.fixes import untried_fixes
from paritygate.pipeline.judge.trial import Trial
from paritygate.pipeline.judge.whole.base import ALONE, Findings
from paritygate.pipeline.judge.whole.graphs import judge_graphs
from paritygate.pipeline.judge.whole.streams import WholeStreams, state_hints
from paritygate.pipeline.model.exported import Exported, Graph
from paritygate.pipeline.model.noise import unrepeatable_cause
from paritygate.schemas.jobs import GateJob
from paritygate.schemas.verdict import Verdict


def judge_graph(
    job: GateJob, model: Exported, graph: Graph, before: Graph | None, workspace: Workspace, keep: Path | None = None
) -> Verdict:
    """Gates the exported graph, or with that one as `before`, the simplified graph.

    It fills the graph's `gate` folder. The smallest failing subgraph, if one is found, is saved in `keep`.
    """
    subject, is_export = f"{job.model} {'simplify' if before else 'export'}", before is None
    trial = Trial(subject, "fp32", model, model.references(job.kinds), workspace, (before or graph).labels, job.labels)
    if model.record.unrepeatable:
        return Verdict(passed=False, subject=trial.subject, precision="fp32", causes=[unrepeatable_cause(model)])
    if refusal := trial.refusal():
        return refusal
    # The exported graph is not shipped, so its one pass can carry the range scan, which then costs next to nothing.
    open_graph = partial(open_onnx, graph.onnx, model.record.interface, workspace, optimize=True, scan_ranges=is_export)
    with trial.run("model", open_graph, model.samples.gated(), job.limits) as session:
        if is_export:
            write_json(graph.ranges, session.remote.ranges(model.samples.gated()))
    trial.keep(graph.kept_outputs)
    whole = Findings()
    if model.job.state and not trial.failed():
        whole = judge_graphs(WholeStreams(model, job, trial.scorer, workspace), {ALONE: (model, graph)})
    verdict = trial.verdict(job.stated, before.kept_outputs if before else None, whole)
    verdict.warnings += state_hints(model) if is_export else ()
    trial.explain(
        verdict,
        before.onnx if before else None,
        candidate_graph=graph.onnx,
        may_be_traced=is_export,
        keep=keep,
        another_way=untried_fixes(model),
    )
    trial.explain_metrics(verdict)
    return verdict
