"""Checking a release anywhere: no project, checkpoint or torch, and none of the release's own code."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

from paritygate.pipeline._support.errors import ToolError, Unavailable, UserError, choose_from
from paritygate.pipeline._support.process.workspace import Workspace, outside_workspace
from paritygate.pipeline.backends import backend_named
from paritygate.pipeline.bundle.results import padding_cause, read_results
from paritygate.pipeline.bundle.vectors import Vectors, vector_kinds, vector_limits
from paritygate.pipeline.diagnosis.lab import Fp16Trials, Lab
from paritygate.pipeline.diagnosis.run import diagnose
from paritygate.pipeline.evaluate.engine import evaluate
from paritygate.pipeline.evaluate.model import Model
from paritygate.pipeline.evaluate.network import Network
from paritygate.pipeline.evaluate.trials import Trial
from paritygate.pipeline.gate.streams import course_of
from paritygate.pipeline.gate.verdicts import sum_up
from paritygate.pipeline.places.cpu import Cpu
from paritygate.pipeline.places.registry import kind_of, place_named
from paritygate.pipeline.release.contents import changes, read_manifest
from paritygate.pipeline.release.released import Released
from paritygate.schemas.bundle import Bundle
from paritygate.schemas.jobs import ALONE
from paritygate.schemas.manifest import Manifest
from paritygate.schemas.ports import Interface
from paritygate.schemas.records import Recording
from paritygate.schemas.verdict import Cause, Role, Run, Verdict
from paritygate.schemas.verification import TargetResult, Verification


def verify_release(
    folder: Path,
    device: str = Cpu.kind,
    only: str | None = None,
    outputs: Path | None = None,
    out_of_date: Callable[[Path, Manifest], Cause | None] | None = None,
) -> Verification:
    """Checks the release's files against its manifest, and reruns the test vectors of every target, or of `only`.

    With `outputs`, it judges what another device wrote there instead. `out_of_date` is one more check to make.
    """
    manifest = read_manifest(folder)
    owners = {name: network for network in manifest.networks for name in network.targets}
    names = [name for name in owners if not only or name == only or name.startswith(f"{only}.parts.")]
    if only and not names:
        raise UserError(f"{folder} has no target `{only}`. {choose_from(only, manifest.targets | owners)}")
    if outputs and len(names) != 1:
        raise UserError(f"--outputs needs --target, to say whose they are. {choose_from('', names)}")
    if outputs and device != Cpu.kind:
        raise UserError(f"--outputs judges what has run already, so nothing would run on {device}. Give only one.")
    known = {
        Cpu.kind,
        *(one for target in manifest.targets.values() for one in backend_named(target.backend).devices[1:]),
    }
    if kind_of(device) not in known:
        raise UserError(f"No target of this release runs on `{device}`. {choose_from(device, sorted(known))}")
    if problem := place_named(device).problem():
        raise UserError(f"--device: {problem}")
    problems = list(changes(folder, manifest))
    causes = [Cause(kind="release_changed", message=problem, fix="Copy the release again.") for problem in problems]
    results = dict.fromkeys(names, TargetResult(status="not run", reason="the release is not intact"))
    if not problems:
        with outside_workspace("verify") as workspace:
            results = {name: _Target(folder, owners[name], name, workspace).check(device, outputs) for name in names}
    if out_of_date and (stale := out_of_date(folder, manifest)):
        problems.append(stale.message)
        causes.append(stale)
    causes += [cause for result in results.values() if result.verdict for cause in result.verdict.causes]
    passed = not problems and all(result.status != "failed" for result in results.values())
    not_run = [result.status == "not run" for result in results.values()]
    if passed and (any(not_run) if only else all(not_run) and (device != Cpu.kind or outputs)):
        reasons = "".join(f"\n  {name}: not run: {one.reason}" for name, one in results.items() if not one.verdict)
        what = "Nothing could be checked" if all(not_run) else f"Not all of {only} could be checked"
        raise ToolError(f"{what}{'' if outputs else f' on {device}'}.{reasons}")
    return Verification(passed=passed, causes=causes, model=manifest.model, problems=problems, targets=results)


@dataclass
class _Target:
    folder: Path
    manifest: Manifest
    name: str
    workspace: Workspace

    def check(self, name: str, outputs: Path | None) -> TargetResult:
        target = self.manifest.targets[self.name]
        backend, released = backend_named(target.backend), Released(self.folder, self.manifest, self.name)
        bundle = released.bundle
        assert bundle
        vectors = Vectors.read(released.files[0].parent, bundle)
        if not vectors.inputs:
            return TargetResult(status="not run", reason="the release has no test vectors")
        if not outputs and name != Cpu.kind and kind_of(name) not in backend.devices:
            return TargetResult(status="not run", reason=f"{backend.name} has no {name}")
        there, recorded = backend.host if name == Cpu.kind else place_named(name), []
        if outputs:  # they may be a phone's
            recording = Recording(place=there.name, samples=list(vectors.indices), ran_on="elsewhere", in_fp16=True)
            recorded.append((recording, read_results(outputs, bundle.tested.results, vectors.expected)))
        ports = Interface(inputs=target.inputs, outputs=target.outputs, tail=bundle.tested.tail)
        network, kinds = released.network(ports, self.workspace), vector_kinds(bundle, self.manifest.output_kinds)
        costs = target.limits.model_dump(include={"max_latency_ms", "max_memory_mb"})
        limits = vector_limits(bundle, target.limits, False).model_copy(update=costs)
        on_arm = vector_limits(bundle, target.arm_limits or target.limits, True)
        model = Model({ALONE: network}, vectors.driver(kinds))
        try:
            evaluation = evaluate(model, vectors.indices, [there], limits, self.workspace, on_arm, recorded)
        except Unavailable as error:
            return TargetResult(status="not run", reason=error.reason)
        (ran,) = evaluation.trials
        ran.run.name = Role.TEST_VECTORS.value
        evaluation.add_to(verdict := Verdict(passed=False, subject=self.name, precision=target.precision))
        if ran.is_wrong:
            self._explain(verdict, ran, bundle, vectors, None if outputs else network)
        status: Literal["passed", "failed"] = "passed" if sum_up(verdict).passed else "failed"
        return TargetResult(status=status, reason=ran.recording.crash, verdict=verdict)

    def _explain(self, verdict: Verdict, failed: Trial, bundle: Bundle, vectors: Vectors, ran: Network | None) -> None:
        """Adds the causes of wrong outputs. `ran` is the network that gave them, if that was here."""
        graph, file = self.manifest.onnx, self.folder / self.manifest.onnx.file
        if cause := padding_cause(vectors.expected, failed.outputs) or (
            _of_streams(failed.run) if bundle.state else None
        ):
            verdict.causes.insert(0, cause)
            return
        inputs = [port for port in graph.inputs if port.name in vectors.inputs[0]]
        lab = Lab(self.workspace, Interface(inputs=inputs, outputs=graph.outputs), vectors.inputs, file)
        if ran and failed.recording.in_fp16:
            fix = f"Build it again with `{failed.place.name}` among the target's devices, or with `arithmetic: fp32`."
            lab.fp16 = Fp16Trials(lambda: file, fix, partial(ran.layer_errors, failed.place))
        elif ran:
            lab.open_candidate = partial(ran.open, failed.place, self.workspace)
        has_graph = bundle.tested.tail == bundle.tail  # the release's graph gives what comes after the tail
        references = vectors.references(vector_kinds(bundle, self.manifest.output_kinds))
        about = failed.outputs, failed.indices, failed.limits, verdict.precision
        diagnose(verdict, references, *about, lambda: lab if has_graph else None)


def _of_streams(run: Run) -> Cause:
    if run.timelines and all(line.errors[0] <= line.limit for line in run.timelines):
        fix = "Check that each state is fed back as the README says. If it is, build it again with `arithmetic: fp32`."
        return Cause(
            kind="drift", message=f"The first steps are right, and later ones are not.{course_of(run)}", fix=fix
        )
    fix = "Check the inputs' order and layout, each state's first value, and the runtime's options against the README."
    return Cause(kind="unknown", message="The streams are wrong from their first steps.", fix=fix)
