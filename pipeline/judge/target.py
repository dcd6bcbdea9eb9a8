"""The gate on a converted target: the shipped files, in fresh processes, from pixels."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from paritygate.pipeline._support.errors import explaining
from paritygate.pipeline._support.files import sha256
from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline._support.progress import announced
from paritygate.pipeline.convert.built import Built, end_to_end_samples, places_for
from paritygate.pipeline.convert.converted import Converted, emulator_required
from paritygate.pipeline.evaluate.engine import Evaluation, Recorded, evaluate
from paritygate.pipeline.evaluate.model import single_calls
from paritygate.pipeline.evaluate.network import Network
from paritygate.pipeline.evaluate.trials import Trial
from paritygate.pipeline.judge.accepts import probe_target, unfit_samples
from paritygate.pipeline.judge.bundling.network import write_and_try_bundle
from paritygate.pipeline.judge.bundling.parts import write_and_try_parts_bundle
from paritygate.pipeline.judge.cost import add_cost
from paritygate.pipeline.judge.end_to_end import judge_end_to_end
from paritygate.pipeline.judge.end_to_end_fixes import more_exact_setting
from paritygate.pipeline.judge.gate import Gate, gate_with_parts
from paritygate.pipeline.judge.graph import exact_network
from paritygate.pipeline.judge.resize_effects import add_advice, blocking_causes, measure_effects
from paritygate.pipeline.judge.target_causes import explain_target
from paritygate.pipeline.model.exported import Graphs
from paritygate.pipeline.places.host import Host
from paritygate.schemas.jobs import TargetGateJob
from paritygate.schemas.verdict import NOT_TRIED, Role, Verdict


@dataclass(frozen=True)
class Judged:
    """A target with its verdict. Only one that has passed has a `bundle`."""

    job: TargetGateJob
    converted: Converted
    verdict: Verdict
    bundle: Path

    def part(self, name: str) -> "Judged":
        return Judged(self.job.parts[name], self.converted.part(name), self.verdict.parts[name], self.bundle / name)


def judge_target(
    job: TargetGateJob,
    graphs: Graphs,
    converted: Converted,
    bundle: Path,
    workspace: Workspace,
    keep: Path | None = None,
    can_tune: bool = False,
) -> Judged:
    """Gates each network, and then the model end to end, in all the target's places. It writes the folder `bundle`.

    The smallest failing subgraph, if one is found, is saved in `keep`. With `can_tune`, a fix may name `tune`.
    """

    def gate_of(name: str) -> Gate:
        own, built, labels = graphs.part(name), converted.part(name).job, graphs.part(name).exported.labels
        return Gate(
            built.target, built.precision, job.part(name), own.model, labels, workspace.inside(name), built.size
        )

    gate, calls = gate_with_parts(graphs.model, gate_of), dict[str, Evaluation]()
    builds = {
        name: Built(graphs.part(name), converted.part(name), job.part(name).app, own.workspace)
        for name, own in gate.networks.items()
    }
    gate.verdict.warnings += unfit_samples(graphs.model.whole, converted.job.size)
    with emulator_required(converted.job):
        for name in announced(builds):
            equipment = {"keep": keep and keep / name, "target": job.target if can_tune else None}
            calls[name] = _judge_single_calls(gate.networks[name], job.part(name), builds[name], equipment)
        whole = judge_end_to_end(
            gate,
            {name: one.network() for name, one in builds.items()},
            {name: exact_network(one.graphs.model, one.graphs.exported, workspace) for name, one in builds.items()},
            partial(more_exact_setting, builds, job),
            end_to_end_samples(graphs.model, converted.job),
            places_for(builds.values(), job.devices),
            job.arm_limits,
        )
    add_cost(gate, converted)
    for name, own in gate.networks.items():
        if gate.is_clear:
            streams = whole if own is gate else None
            _bundle_with_advice(own, job.part(name), builds[name], calls[name], streams, bundle / name)
    if gate.parts and gate.is_clear and whole:
        gate.verdict.causes += write_and_try_parts_bundle(graphs.model, converted, whole.trials[0], bundle, workspace)
    if (verdict := gate.finish()).passed:
        for one in builds.values():
            one.converted.large_outputs.unlink(missing_ok=True)
    return Judged(job, converted, verdict, bundle)


def _judge_single_calls(gate: Gate, job: TargetGateJob, built: Built, equipment: dict[str, Any]) -> Evaluation:
    converted, verdict, recorded = built.converted, gate.verdict, built.converted.recorded()
    done, in_float = converted.record, _judge_float_build(gate, job, built, recorded)
    places = places_for([built], job.devices) if in_float.passed else [Host()]
    model = gate.single_calls(built.network())
    fix = f"Give the target a `size` or another `route`, or use another runtime. {NOT_TRIED}"
    with explaining(f"{job.target} converts, but crashes on one of the gated samples", fix):
        evaluation = evaluate(model, done.gate_samples, places, job.limits, gate.workspace, job.arm_limits, recorded)
    evaluation.add_to(verdict)
    verdict.runs[1:1] = [one.run for one in in_float.trials]
    gate.measure_from_previous(on_host := evaluation.trials[0], built.graphs.of_route(done.route).kept_outputs)
    verdict.notes[:0] = [*done.notes, *_notes(job, converted, on_host)]
    verdict.warnings += done.warnings + [
        f"The repair {name} is left out, so only the gate guards against the fault that it avoids: {reason}."
        for name, reason in done.left_out.items()
    ]
    # A wrong float build comes first, so that it is not blamed on quantisation.
    if not done.causes:
        explain_target(gate, built, in_float if in_float.wrong else evaluation, in_float, equipment)
    verdict.causes[:0] = done.causes
    gate.explain_metrics(evaluation)
    if on_host.limits.max_resize_error is not None:  # otherwise they are only advice, and come with the bundle
        verdict.resize_effects = measure_effects(gate, built, on_host)
        verdict.causes += blocking_causes(verdict.resize_effects)
    if gate.is_clear:
        probe_target(gate, built, evaluation)
    return evaluation


def _bundle_with_advice(
    gate: Gate, job: TargetGateJob, built: Built, calls: Evaluation, streams: Evaluation | None, folder: Path
) -> None:
    """Writes and tries one network's bundle. Meanwhile, another core measures what an application's resize changes."""
    verdict = gate.verdict
    with ThreadPoolExecutor(1) as aside:
        effects = aside.submit(lambda: verdict.resize_effects or measure_effects(gate, built, calls.trials[0]))
        cpp = write_and_try_bundle(gate, job, built, streams or calls, folder)
    verdict.resize_effects = effects.result()
    add_advice(verdict, f"{cpp.names.model}::run" if cpp else None)


def _judge_float_build(gate: Gate, job: TargetGateJob, built: Built, recorded: Recorded) -> Evaluation:
    """The build from which a lower precision was made, on the few samples that the conversion ran. It may be none."""
    indices = [
        index for one in built.converted.record.recordings if one.name == Role.FLOAT_BUILD for index in one.samples
    ]
    network = Network(partial(built.rebuild, built.converted.backend.float_precision, False))
    places = [Host(Role.FLOAT_BUILD)] * bool(indices)
    model = single_calls(network, gate.model, gate.references)
    return evaluate(model, indices, places, job.float_limits, gate.workspace, recorded=recorded)


def _notes(job: TargetGateJob, converted: Converted, on_host: Trial) -> Iterator[str]:
    """What has not run as it ships."""
    if converted.is_fp16_on_arm and converted.job.emulate == "never" and not job.devices:
        yield "Its fp16 arithmetic was only screened, since `tools.emulate` is false."
    if simulated := next((one for one in converted.record.recordings if one.name == Role.MODEL), None):
        if on_host.file and sha256(on_host.file) != simulated.sha256:
            yield "The gate ran a second build, whose outputs are not exactly those of the first."
        if not job.devices:
            yield "The simulator ran the build in memory. The shipped bytes have not run."
