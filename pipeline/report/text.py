"""A verdict in words."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING

from paritygate.pipeline._support.errors import some
from paritygate.pipeline._support.text import byte_size, number, printable, quantity, score
from paritygate.pipeline.runtime.lengths import describe_contract
from paritygate.schemas.cost import Cost, NpuCost
from paritygate.schemas.verdict import ABOUT_CPP, Cause, Check, Metric, Run, Verdict

if TYPE_CHECKING:
    from paritygate.schemas.verification import Verification

CHECK_NAMES = {
    "min_cosine": "worst cosine",
    "max_error": "error",
    "max_sample_error": "worst sample's error",
    "max_outlier_error": "worst sample's error beyond the others'",
    "max_slice_error": "worst slice's error",
    "max_variation_error": "error in the variation between samples",
    "max_systematic_error": "error that recurs",
    "min_agreement": "agreement",
    "min_sample_agreement": "worst sample's agreement",
}
RUN_NAMES = {
    "model": "the model",
    "float_build": "the float build",
    "screen": "the fp16 screen",
    "arm64": "the shipped file",
    "arm64_layers": "the riskiest layers",
    "test_vectors": "run.py with the test vectors",
}
MAX_OUTPUTS_SHOWN = 4


def name_run(run: Run) -> str:
    """What ran, and where."""
    scope = {"samples": "", "streams": " over whole streams", "whole": " with all its parts"}[run.scope]
    return f"{RUN_NAMES.get(run.name, run.name)}{scope} on {run.ran_on}"


def describe_check(check: Check) -> str:
    where = f" ({check.where})" if check.where else ""
    return f"{CHECK_NAMES[check.name]} {number(check.value)}, limit {check.name}: {check.limit:g}{where}"


def describe_forgiven(run: Run) -> str:
    """What the allowances let pass in a run, by output and over all sizes. It is empty if they let nothing pass."""
    by_output = defaultdict[str, Counter[str]](Counter)
    for output in (one for one in run.outputs if one.forgiven):
        by_output[output.name].update(output.forgiven)
    said = [
        ", ".join(f"{rule} {count:,}" for rule, count in counts.items()) + f' in "{name}"'
        for name, counts in by_output.items()
    ]
    more = len(said) - MAX_OUTPUTS_SHOWN
    return "; ".join(said[:MAX_OUTPUTS_SHOWN]) + f"; and in {more} more" * (more > 0)


def describe_metric(metric: Metric) -> str:
    """The candidate's scores, and with a truth of its own, the reference's and the drop."""
    scores = ", ".join(f"{one.name} {score(one.candidate)}" for one in [metric, *metric.others])
    if metric.against == "reference":
        return f"{scores} against the reference's answers"
    (low, high), samples = metric.drop_interval, "labelled samples" if metric.against == "labels" else "samples"
    drop = f"drop {metric.drop:.3f} (95%: {low:.3f} to {high:.3f})"
    return f"{scores} on {metric.samples} {samples}; the reference has {score(metric.reference)}, {drop}"


def headline(verdict: Verdict) -> str:
    """The first metric in a few words, for a table."""
    if not (metric := next(iter(verdict.metrics), None)):
        return "-"
    beside = "against the reference" if metric.against == "reference" else f"(reference {score(metric.reference)})"
    return f"{metric.name} {score(metric.candidate)} {beside}"


def worst_error(verdict: Verdict) -> str:
    """The verdict's error for a table, with its place if the model ran in several."""
    has_several = len({run.place for run in verdict.model_runs}) > 1
    return number(verdict.error) + (f" on {verdict.error_on}" if has_several and verdict.error_on else "")


def name_output(output: Metric) -> str:
    return f'"{output.output}"' + (f" at {output.size}" if output.size else "")


def describe_place(cause: Cause) -> str:
    node = cause.node if cause.node != cause.layer else None
    parts = [cause.layer, node and f"ONNX node {node}", cause.module and f"module {cause.module}"]
    return ", ".join(filter(None, parts))


def describe_device(run: Run, first: Run) -> str | None:
    """A line on what a real device measured, or on a further run that passed on Arm. An emulator has no latency."""
    if one := run.measured:
        costs = f"{one.median_ms:g} ms (95%: {one.p95_ms:g} ms), {one.peak_memory_mb:g} MB at most"
        return f"On {run.name if run is not first else run.ran_on}: {costs}; {one.cpu}; runtime {one.runtime_version}"
    if run.scope != "samples" and run.passed and run is not first and run.name != "test_vectors":
        steps = max((line.steps for line in run.timelines), default=0)
        what = f"Whole streams of up to {steps} steps" if steps else "The whole"
        where = "the fp16 screen" if run.name == "screen" else run.ran_on
        return f"{what}, on {where}: error {number(max(output.error for output in run.outputs))}"
    if run.ran_on != "arm64" or not run.passed or run is first:
        return None
    count, total = (sum({output.size: output.samples for output in one.outputs}.values()) for one in (run, first))
    error = number(max(output.error for output in run.outputs))
    if run.name == "arm64_layers":
        return f"On arm64: error {error} from the riskiest layers, since the model is too large to emulate whole"
    scores = "".join(f"; {'with them ' * (count < total)}{one.name} {score(one.candidate)}" for one in run.metrics[:1])
    which = f"the hardest {count} of" if count < total else "all"
    return f"On {run.name}: error {error} on {which} {total} samples{scores}"


def describe_accepted(verdict: Verdict) -> str:
    said = describe_contract(verdict.accepts.model_dump()) if verdict.accepts else ""
    return said + f" ({verdict.probes} probes)" * (bool(said) and verdict.probes > 1)


def describe_cost(cost: Cost) -> str:
    work = f"{quantity(cost.multiply_adds)} multiply-adds{f' at {cost.size}' if cost.size else ''}"
    if cost.int8_share or cost.work_against_float:
        weighed = f", which leaves {cost.work_against_float:.0%} of the work" if cost.work_against_float else ""
        work += f" ({cost.int8_share:.0%} in int8{weighed * bool(cost.int8_share)})"
    return f"{work}, {byte_size(cost.weight_bytes)} of weights, {byte_size(cost.peak_activation_bytes)} of activations"


def describe_npu(npu: NpuCost) -> str:
    on_cpu = f", and puts {some(npu.cpu_operators)} on the CPU" if npu.cpu_operators else ""
    return (
        f"The NPU's compiler counts {quantity(npu.cycles)} cycles, {byte_size(npu.memory_traffic_bytes)} of memory "
        f"traffic and {byte_size(npu.activation_bytes)} of activations{on_cpu}"
    )


def describe_verdict(verdict: Verdict) -> str:
    """The verdict as the terminal shows it: what passed or failed, then causes, warnings and notes."""
    parts = list(map(describe_verdict, verdict.parts.values()))
    if failed := [f'"{name}"' for name, part in verdict.parts.items() if not part.passed]:
        return "\n".join(
            [*parts, printable(f"✗ {verdict.subject}: the whole was not run, since {some(failed)} failed")]
        )
    if verdict.passed:
        figures = f"worst cosine {number(verdict.worst_cosine)}, error {worst_error(verdict)}"
        if verdict.worst_cosine is None and verdict.error is not None:
            is_text = verdict.parts and all(output.kind == "sequence" for output in verdict.runs[0].outputs)
            figures = f"{verdict.error:.2%} of {'the text' if is_text else 'values'} changed"
        lines = [f"✓ {verdict.subject}: {figures} ({verdict.ran_on})"]
        lines += [f"  Forgiven: {said}" for said in map(describe_forgiven, verdict.runs[:1]) if said]
        lines += [f"  Accepts: {said}" for said in [describe_accepted(verdict)] if said]
        lines += [f"  Cost: {describe_cost(verdict.cost)}"] if verdict.cost else []
    else:
        lines = list(_failure(verdict))
    lines += [
        f"  {name_output(one)}: {describe_metric(one)}"
        for one in verdict.metrics
        if all(it.passed for it in one.checks)
    ]
    lines += [f"  {said}" for run in verdict.runs if (said := describe_device(run, verdict.runs[0]))]
    for position, cause in enumerate(verdict.causes):
        lines.append(f"  {'Also: ' if position else 'Cause:'} [{cause.kind}] {cause.message}")
        if cause.layer and not position:
            lines.append(f"  Layer: {describe_place(cause)}")
        if cause.fix:
            lines.append(f"  Fix:   {cause.fix}")
    lines += [f"  Warning: {warning}" for warning in verdict.warnings]
    if not verdict.passed:
        lines += [f"  Note:  {note}" for note in verdict.notes]
    else:
        lines += [f"  {note}" for note in verdict.notes if note.startswith(ABOUT_CPP)]
    return "\n".join([*parts, *map(printable, lines)])


def describe_verification(result: "Verification") -> str:
    lines = [printable(f"✗ {problem}") for problem in result.problems]
    lines = lines or [printable(f"✓ {result.model}: every file is as the manifest says")]
    for name, one in result.targets.items():
        lines.append(describe_verdict(one.verdict) if one.verdict else printable(f"- {name}: not run: {one.reason}"))
    return "\n".join(lines)


def _failure(verdict: Verdict) -> Iterator[str]:
    failed = [run for run in verdict.runs if not run.passed]
    if verdict.refused:
        yield f"✗ {verdict.subject}: these samples cannot show a fault. {verdict.refused}"
    elif not failed:
        yield f"✗ {verdict.subject} failed"
    # A wrong float build makes the model wrong too, and saying both would bury the cause.
    for run in [run for run in failed if run.name != "float_build"] or failed:
        where = ", ".join([run.name] * (run.name != "model") + ["whole streams"] * (run.scope == "streams"))
        yield from _failed_run(f"{verdict.subject} ({where})" if where else verdict.subject, run)


def _failed_run(subject: str, run: Run) -> Iterator[str]:
    yield from (f"✗ {subject}: {problem}" for problem in run.problems[:MAX_OUTPUTS_SHOWN])
    outputs = [output for output in run.outputs if not all(check.passed for check in output.checks)]
    for output in outputs[:MAX_OUTPUTS_SHOWN]:
        at = f" at {output.size}" if output.size else ""
        count = (
            f" ({output.failed_samples} of {output.samples} {'steps' if run.scope == 'streams' else 'samples'})"
            if output.failed_samples
            else ""
        )
        yield f'✗ {subject}: output "{output.name}"{at} differs from the reference{count}'
        yield from (f"  {describe_check(check)}" for check in output.checks if not check.passed)
    for metric in run.metrics:
        if failed := [check for check in metric.checks if not check.passed]:
            limits = " and ".join(f"{check.name}: {check.limit:g}" for check in failed)
            yield f"✗ {subject}: {metric.name} of {name_output(metric)} misses {limits}"
            yield f"  {describe_metric(metric)}"
    if len(outputs) > MAX_OUTPUTS_SHOWN:
        yield f"✗ {subject}: {len(outputs) - MAX_OUTPUTS_SHOWN} more outputs differ"
