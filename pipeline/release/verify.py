"""Checking a release anywhere: no project, checkpoint or torch, and none of the release's own code."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from paritygate.pipeline._support.arrays import Arrays
from paritygate.pipeline._support.errors import ToolError, Unavailable, UserError, choose_from
from paritygate.pipeline._support.files import read_json
from paritygate.pipeline._support.process.workspace import Workspace, outside_workspace
from paritygate.pipeline._support.versions import installed_version
from paritygate.pipeline.backends import backend_named
from paritygate.pipeline.backends.base import usual_arithmetic
from paritygate.pipeline.backends.layers import layer_errors
from paritygate.pipeline.bundle.results import padding_cause, read_results
from paritygate.pipeline.bundle.vectors import Vectors, vector_kinds, vector_limits
from paritygate.pipeline.bundle.write import SPEC
from paritygate.pipeline.data.loop import run_stream
from paritygate.pipeline.diagnosis.lab import Fp16Trials, Lab
from paritygate.pipeline.diagnosis.run import diagnose
from paritygate.pipeline.gate.arm_limits import arm_limits
from paritygate.pipeline.gate.costs import hold_to_limits, version_warnings
from paritygate.pipeline.gate.streams import course_of
from paritygate.pipeline.gate.verdicts import verdict_of
from paritygate.pipeline.places.arm64 import Arm64
from paritygate.pipeline.places.base import Runnable
from paritygate.pipeline.places.cpu import Cpu
from paritygate.pipeline.places.registry import kind_of, place_named
from paritygate.pipeline.places.ssh import Ssh
from paritygate.pipeline.release.contents import changes, read_manifest
from paritygate.schemas.bundle import Bundle
from paritygate.schemas.limits import Limits
from paritygate.schemas.manifest import Manifest
from paritygate.schemas.ports import Interface, Tail
from paritygate.schemas.verdict import Cause, Run, Verdict
from paritygate.schemas.verification import TargetResult, Verification

_CPUS = (Cpu.kind, Arm64.kind, Ssh.kind)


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
        backend, place = backend_named(target.backend), (self.folder / target.files[0]).parent
        bundle = read_json(place / SPEC, Bundle, "Copy the release again.")
        vectors = Vectors.read(place, bundle)
        if not vectors.inputs:
            return TargetResult(status="not run", reason="the release has no test vectors")
        if outputs:  # they may be a phone's
            limits = vector_limits(bundle, target.arm_limits or target.limits, True)
            got = read_results(outputs, bundle.tested.results, vectors.expected)
            return self._judge(bundle, vectors, got, limits, "elsewhere", {})
        if name != Cpu.kind and kind_of(name) not in backend.devices:
            return TargetResult(status="not run", reason=f"{backend.name} has no {name}")
        device = backend.gate_device if name == Cpu.kind else place_named(name)
        model = self._runnable(name, bundle.tested.tail)
        try:
            with device.open(model, self.workspace) as session:
                if state := bundle.state:
                    got = [run_stream(session.run, stream, state) for stream in vectors.inputs]
                else:
                    got = list(session.run_all(vectors.inputs, vectors.indices, f"Running {self.name}"))
                measured = session.measured()
        except Unavailable as error:
            return TargetResult(status="not run", reason=error.reason)
        except ToolError as error:
            if name == Cpu.kind:
                raise
            fix = f"Do not ship this target for {name}, or try another driver or runtime. Log: {self.workspace.log}"
            cause = Cause(kind="crash", message=f"It does not run on {device.describe()}: {error.reason}.", fix=fix)
            verdict = Verdict(passed=False, subject=self.name, precision=target.precision, causes=[cause])
            return TargetResult(status="failed", reason=error.reason, verdict=verdict)
        assert model.runtime
        limits, equipment = target.limits, dict[str, Any](open_candidate=partial(device.open, model, self.workspace))
        if on_arm := session.on_arm and backend.runs_on_arm and backend.computes_in("fp16", model.runtime):
            limits, graph = target.arm_limits or arm_limits(target.precision, limits), self.manifest.onnx.file
            errors = partial(layer_errors, backend, model, device=device, workspace=self.workspace)
            fix = f"Build it again with `{device.name}` among the target's devices, or with `arithmetic: fp32`."
            equipment = {"fp16": Fp16Trials(lambda: self.folder / graph, fix, errors)}
        limits = vector_limits(bundle, limits, on_arm)
        result = self._judge(bundle, vectors, got, limits, device.kind, session.options, **equipment)
        if measured and (judged := result.verdict):
            judged.causes += hold_to_limits(judged.runs[0], measured, target.limits)
            judged.warnings += version_warnings(judged.runs[0], model.runtime)
            judged.passed, result.status = (True, "passed") if judged.runs[0].passed else (False, "failed")
        return result

    def _runnable(self, device: str, tail: Tail | None) -> Runnable:
        """The target with this computer's version of its runtime, and the options that its own run.py sets."""
        target = self.manifest.targets[self.name]
        backend, arithmetic = backend_named(target.backend), usual_arithmetic(target.precision)
        if target.runtime and backend.computes_in("fp32", target.runtime):
            arithmetic = "fp32"
        elif not target.runtime and not backend.computes_in_fp16_unasked and device.startswith(_CPUS):
            arithmetic = "fp32"  # in a release that states no options, run.py asks a CPU for none
        here = {backend.runtime_package: installed_version(backend.runtime_package)}
        tools = target.tools | {name: version for name, version in here.items() if version}
        files = [self.folder / file for file in target.files]
        ports = Interface(inputs=target.inputs, outputs=target.outputs, tail=tail)
        stated, known = target.runtime.options if target.runtime else {}, backend.runtime_options(arithmetic)
        ports.runtime_options = {name: value for name, value in stated.items() if name in known}
        return backend.runnable(
            files, ports, backend.runtime(arithmetic, target.platform, tools, ports), target.platform
        )

    def _judge(
        self,
        bundle: Bundle,
        vectors: Vectors,
        got: Sequence[Arrays],
        limits: Limits,
        ran_on: str,
        options: Mapping[str, str | int | bool],
        **equipment: Any,
    ) -> TargetResult:
        target, graph = self.manifest.targets[self.name], self.manifest.onnx
        kinds = vector_kinds(bundle, self.manifest.output_kinds)
        references, indices = vectors.references(kinds), vectors.indices
        run = vectors.judge(kinds, got, limits, ran_on=ran_on, options=options)
        verdict = verdict_of(self.name, target.precision, [run])
        if not verdict.passed and (padding := padding_cause(vectors.expected, got)):
            verdict.causes.append(padding)
        elif not verdict.passed and bundle.state:
            verdict.causes.append(_of_streams(run))
        elif not verdict.passed:
            source = Interface(
                inputs=[port for port in graph.inputs if port.name in vectors.inputs[0]], outputs=graph.outputs
            )
            lab = Lab(self.workspace, source, vectors.inputs, self.folder / graph.file, **equipment)
            has_graph = bundle.tested.tail == bundle.tail  # the release's graph gives what comes after the tail
            diagnose(verdict, references, got, indices, limits, target.precision, lambda: lab if has_graph else None)
        return TargetResult(status="passed" if verdict.passed else "failed", verdict=verdict)


def _of_streams(run: Run) -> Cause:
    if run.timelines and all(line.errors[0] <= line.limit for line in run.timelines):
        fix = "Check that each state is fed back as the README says. If it is, build it again with `arithmetic: fp32`."
        return Cause(
            kind="drift", message=f"The first steps are right, and later ones are not.{course_of(run)}", fix=fix
        )
    fix = "Check the inputs' order and layout, each state's first value, and the runtime's options against the README."
    return Cause(kind="unknown", message="The streams are wrong from their first steps.", fix=fix)
