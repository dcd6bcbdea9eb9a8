"""The gate on a converted target: the shipped file, in a fresh process, from pixels."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from paritygate.pipeline._support.arrays import read_samples
from paritygate.pipeline._support.files import sha256
from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline._support.progress import working
from paritygate.pipeline.convert.bisection import Bisection
from paritygate.pipeline.convert.built import Built
from paritygate.pipeline.convert.converted import Converted
from paritygate.pipeline.convert.fixes import untried_fixes
from paritygate.pipeline.convert.sources import repair_graph
from paritygate.pipeline.diagnosis.lab import RepairTrials
from paritygate.pipeline.evaluate.recording import record
from paritygate.pipeline.gate.runs import worst_error
from paritygate.pipeline.judge.bundling.network import write_and_try_bundle
from paritygate.pipeline.judge.fp16_trials import fp16_trials
from paritygate.pipeline.judge.on_devices import DevicePasses
from paritygate.pipeline.judge.resize_effects import blocking_causes, effect_warnings, measure_effects
from paritygate.pipeline.judge.trial import Pass, Trial
from paritygate.pipeline.judge.whole.base import ALONE, Findings
from paritygate.pipeline.judge.whole.streams import WholeStreams
from paritygate.pipeline.judge.whole.targets import judge_built
from paritygate.pipeline.model.exported import Graphs
from paritygate.pipeline.passes.node_names import module_of
from paritygate.pipeline.passes.registry import FOR_FP16, REPAIRS
from paritygate.schemas.jobs import TargetGateJob
from paritygate.schemas.records import Recording
from paritygate.schemas.verdict import Cause, ImageEffect, Role, Verdict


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
    """Gates the target on every device that it lists, and writes its bundle into the folder `bundle`.

    The smallest failing subgraph, if one is found, is saved in `keep`. With `can_tune`, a fix may name `tune`.
    """
    gate = _TargetGate(job, graphs, converted, workspace)
    verdict = gate.judge(bundle, {"keep": keep, "target": job.target if can_tune else None})
    if verdict.passed:
        converted.handover.unlink(missing_ok=True)
    return Judged(job, converted, verdict, bundle)


class _TargetGate:
    def __init__(self, job: TargetGateJob, graphs: Graphs, converted: Converted, workspace: Workspace) -> None:
        self._job, self._graphs, self._converted, self._workspace = job, graphs, converted, workspace
        self._built, self._conversion, model = converted.job, converted.record, graphs.model
        references, labels = model.references(job.kinds, self._built.size), graphs.exported.labels
        self._trial = Trial(job.target, self._built.precision, model, references, workspace, labels, job.labels)
        self._target, self._notes = Built(graphs, converted, job.app, workspace), list(self._conversion.notes)

    def judge(self, bundle: Path, equipment: dict[str, Any]) -> Verdict:
        job, conversion, trial = self._job, self._conversion, self._trial
        effects = self._judge_model()
        if conversion.float_build:
            self._judge_recording("float_build", conversion.float_build, self._converted.float_outputs)
        devices = DevicePasses(job, self._graphs, self._converted, trial)
        devices.judge(lambda: read_samples(self._simulated(conversion.screen, is_screen=True)))
        whole = Findings()
        if trial.model.job.state and not trial.failed():
            whole = judge_built(
                WholeStreams(trial.model, job, trial.scorer, self._workspace), {ALONE: self._target}, job
            )
        is_sound = not trial.failed() and not whole.causes
        bundle_warnings = write_and_try_bundle(job, self._converted, trial, whole, bundle) if is_sound else []
        verdict = trial.verdict(job.stated, self._graphs.of_route(conversion.route).kept_outputs, whole)
        verdict.warnings += conversion.warnings + devices.warnings + bundle_warnings
        verdict.warnings += [
            f"The repair {name} is left out, so only the gate guards against the fault that it avoids: {reason}."
            for name, reason in conversion.left_out.items()
        ]
        verdict.notes += self._notes + devices.notes
        if conversion.simulation and not job.devices:
            verdict.notes.append("The simulator ran the build in memory. The shipped bytes have not run.")
        verdict.causes += conversion.causes
        if not verdict.causes and (failed := trial.failed()) and failed.is_wrong:
            self._explain(verdict, failed, equipment)
        trial.explain_metrics(verdict)
        verdict.causes += devices.causes
        verdict.resize_effects = effects
        verdict.warnings += effect_warnings(effects)
        verdict.causes += blocking_causes(effects)
        verdict.passed &= not verdict.causes
        return verdict

    def _judge_model(self) -> list[ImageEffect]:
        trial, backend, graph = self._trial, self._converted.backend, self._graphs.simplified.onnx
        if simulation := self._conversion.simulation:
            self._judge_recording("model", simulation, self._simulated(simulation))
            return measure_effects(trial, backend, None, graph)
        with trial.run("model", self._target.open, self._conversion.gate_samples, self._job.limits) as session:
            return measure_effects(trial, backend, session, graph)

    def _simulated(self, recording: Recording | None, is_screen: bool = False) -> Path:
        """The simulator's or the screen's outputs. Where they were not kept, they are made again."""
        digest = recording and recording.sha256
        for path in self._converted.simulated, self._converted.handover:
            if path.exists() and sha256(path) == digest:
                return path
        path = self._workspace.scratch / "simulated.bin"
        with (
            working("Screening it again" if is_screen else "Building it again for the simulator"),
            self._target.open_screen() if is_screen else self._target.rebuild(self._built.precision, True) as session,
        ):
            again = record(session, self._graphs.model.samples, self._conversion.gate_samples, path)
        if again.sha256 != digest and not is_screen:
            self._notes.append("The gate ran a second build, whose outputs are not exactly those of the first.")
        return path

    def _judge_recording(self, name: str, recording: Recording, path: Path) -> None:
        is_float = name == "float_build"
        limits = self._job.float_limits if is_float else self._job.limits
        precision = self._converted.backend.float_precision if is_float else self._built.precision
        self._trial.add(
            name,
            recording,
            read_samples(path),
            limits,
            precision,
            partial(self._target.rebuild, precision, not is_float),
        )

    def _explain(self, verdict: Verdict, failed: Pass, equipment: dict[str, Any]) -> None:
        name, runs = failed.run.name, {one.run.name: one.run for one in self._trial.passes}
        if name == "float_build":
            verdict.notes.append(f"The conversion is wrong in {failed.precision}, before any precision is given up.")
        elif name != "model" and name != Role.SCREEN and not failed.arm:
            device = self._converted.backend.gate_device
            verdict.notes.append(f"It passes on {device.describe()}, so the fault is {name}'s own.")
        in_float, is_own = runs.get("float_build"), name in ("model", "float_build")
        self._trial.explain(
            verdict,
            self._graphs.of_route(self._conversion.route).onnx,
            derived=self._conversion.interface if self._job.app and name != "float_build" else None,
            float_error=worst_error(in_float) if in_float and name == "model" else None,
            repairs=self._repair_trials(failed) if is_own else None,
            fp16=fp16_trials(failed, self._converted, self._graphs, self._target.source, self._workspace),
            another_way=untried_fixes(self._graphs.model, self._built),
            has_higher_precision=self._converted.backend.float_precision == "fp32",
            **equipment,
        )
        if is_own and not self._conversion.right_in_float:
            self._name_the_node(verdict)

    def _name_the_node(self, verdict: Verdict) -> None:
        """Where the diagnosis has found no layer, shorter and shorter builds may."""
        first, graphs = verdict.causes[0], self._graphs
        if first.kind not in ("unknown", "operator") or first.node:
            return
        if culprit := Bisection(self._built, graphs, self._conversion.route, self._workspace).find():
            verdict.causes[0] = Cause(
                kind="operator",
                message=f"The conversion first goes wrong at {culprit.describe(graphs, self._workspace)}: "
                "a build that ends before it is right.",
                fix=untried_fixes(graphs.model, self._built),
                node=culprit.node,
                module=module_of(culprit.node),
            )

    def _repair_trials(self, failed: Pass) -> RepairTrials | None:
        done, job = self._conversion, self._built
        if not (names := [name for name in done.repairs if name in REPAIRS and name not in FOR_FP16]):
            return None

        def disprove(indices: Sequence[int]) -> dict[str, str]:
            skipped, workspace = [*job.skip_repairs, *done.left_out], self._workspace.inside("proof")
            return repair_graph(self._graphs, job, done.route, skipped, indices, workspace).disproved

        open_without = partial(self._target.rebuild, failed.precision, failed.run.name == "model")
        return RepairTrials(names, disprove, open_without if done.right_in_float else None)
