"""The whole on files that this computer runs as they are, such as its exported or simplified graphs."""

from collections.abc import Mapping
from functools import partial

from paritygate.pipeline._support.progress import working
from paritygate.pipeline.backends.onnx.sessions import open_onnx
from paritygate.pipeline.gate.limits import for_the_whole
from paritygate.pipeline.judge.whole.base import Findings, Networks, Plan, Whole, metric_findings
from paritygate.pipeline.model.exported import Exported, Graph

_UNSTABLE = (
    "Even float32's rounding changes its answers, so no runtime can repeat them. Check that the samples and any first "
    "state are real ones. If only the end result matters, gate on that: raise this gate's limits and set `min_metric`."
)


def judge_graphs(whole: Whole, graphs: Mapping[str, tuple[Exported, Graph]]) -> Findings:
    """`graphs` holds each network, and its graph that has passed on single calls."""
    networks = {
        name: partial(open_onnx, graph.onnx, model.record.interface, whole.workspace, optimize=True)
        for name, (model, graph) in graphs.items()
    }
    return judge_opened(whole, networks, "fp32", _UNSTABLE)


def judge_opened(whole: Whole, networks: Networks, precision: str, fix: str) -> Findings:
    """One pass on this computer. `fix` is what a failure is told."""
    limits = for_the_whole(whole.job.limits, whole.job.stated)
    outcome = whole.judge(Plan("model", networks, whole.model.whole.gated(), limits))
    findings = metric_findings([outcome], precision)
    if outcome.is_wrong:
        with working("Looking for the cause"):
            cause, blamed = whole.blame(outcome)
        findings.causes.insert(0, cause.model_copy(update={"fix": whole.advice(blamed) or fix}))
    return findings
