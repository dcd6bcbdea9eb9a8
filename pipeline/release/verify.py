"""Checking a release anywhere: no project, checkpoint or torch, and none of the release's own code."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from paritygate.pipeline.arrays import Arrays
from paritygate.pipeline.backends import backend_named
from paritygate.pipeline.backends.session import Session
from paritygate.pipeline.bundle.vectors import Vectors
from paritygate.pipeline.bundle.write import SPEC
from paritygate.pipeline.errors import ToolError, Unavailable, UserError
from paritygate.pipeline.files import read_json
from paritygate.pipeline.gate.runs import judge_run, verdict_of
from paritygate.pipeline.process.workspace import Workspace, outside_workspace
from paritygate.pipeline.release.contents import changes, read_manifest
from paritygate.pipeline.release.current import staleness
from paritygate.pipeline.settings.load import choose_from
from paritygate.schemas.bundle import Bundle
from paritygate.schemas.manifest import Manifest
from paritygate.schemas.ports import Interface
from paritygate.schemas.verdict import Cause, Verdict
from paritygate.schemas.verification import TargetResult, Verification


def verify(folder: Path, device: str, current: bool, only: str | None, outputs: Path | None) -> Verification:
    manifest = read_manifest(folder)
    if only and only not in manifest.targets:
        raise UserError(f"{folder} has no target `{only}`. {choose_from(only, manifest.targets)}")
    names = [only] if only else list(manifest.targets)
    if outputs and len(names) != 1:
        raise UserError(f"--outputs needs --target, to say whose they are. {choose_from('', manifest.targets)}")
    known = {"cpu", *(one for target in manifest.targets.values() for one in backend_named(target.backend).devices)}
    if device.partition(":")[0] not in known:
        raise UserError(f"No target of this release runs on `{device}`. {choose_from(device, sorted(known))}")
    problems = list(changes(folder, manifest))
    causes = [Cause(kind="release_changed", message=problem, fix="Copy the release again.") for problem in problems]
    results = dict.fromkeys(names, TargetResult(status="not run", reason="the release is not intact"))
    if not problems:
        with outside_workspace("verify") as workspace:
            results = {name: _Target(folder, manifest, name, workspace).check(device, outputs) for name in names}
    if current and (problem := staleness(folder, manifest)):
        problems.append(problem)
        causes.append(Cause(kind="out_of_date", message=problem, fix="Run `dvc repro`."))
    causes += [cause for result in results.values() if result.verdict for cause in result.verdict.causes]
    passed = not problems and all(result.status != "failed" for result in results.values())
    if passed and (device != "cpu" or outputs) and all(result.status == "not run" for result in results.values()):
        reasons = "".join(f"\n  {name}: not run: {result.reason}" for name, result in results.items())
        raise ToolError(f"Nothing could be checked{'' if outputs else f' on {device}'}.{reasons}")
    return Verification(passed=passed, causes=causes, model=manifest.model, problems=problems, targets=results)


@dataclass
class _Target:
    folder: Path
    manifest: Manifest
    name: str
    workspace: Workspace

    def check(self, device: str, outputs: Path | None) -> TargetResult:
        target = self.manifest.targets[self.name]
        backend, place = backend_named(target.backend), self.folder / self.name
        vectors = Vectors.read(place, read_json(place / SPEC, Bundle, "Copy the release again."))
        if not vectors.inputs:
            return TargetResult(status="not run", reason="the release has no test vectors")
        if outputs:
            return self._judge(vectors, vectors.read_results(outputs), "elsewhere", {}, None)
        if device == "cpu" and not backend.runs_saved_files:
            return TargetResult(status="not run", reason="it needs a board: use --device board, or --outputs")
        if device != "cpu" and device.partition(":")[0] not in backend.devices:
            return TargetResult(status="not run", reason=f"{backend.name} has no {device}")
        if backend.runs_saved_files and not find_spec(backend.runtime_package):
            return TargetResult(status="not run", reason=f"{backend.runtime_package} is not installed")
        files, ports = (
            [self.folder / name for name in target.files],
            Interface(inputs=target.inputs, outputs=target.outputs),
        )
        reopen = partial(backend.open, files, ports, target.precision, device, self.workspace, target.platform)
        try:
            with reopen() as session:
                got = [session.run(inputs) for inputs in vectors.inputs]
        except ToolError as error:
            if device == "cpu":
                raise
            if isinstance(error, Unavailable):
                return TargetResult(status="not run", reason=error.reason)
            fix = f"Do not ship this target for {device}, or try another driver or runtime. Log: {self.workspace.log}"
            cause = Cause(kind="crash", message=f"It does not run on {device}: {error.reason}.", fix=fix)
            verdict = Verdict(passed=False, subject=self.name, precision=target.precision, causes=[cause])
            return TargetResult(status="failed", reason=error.reason, verdict=verdict)
        return self._judge(vectors, got, session.ran_on, session.options, reopen)

    def _judge(
        self,
        vectors: Vectors,
        got: Sequence[Arrays],
        ran_on: str,
        options: dict[str, str | int | bool],
        reopen: Callable[[], Session] | None,
    ) -> TargetResult:
        target, graph = self.manifest.targets[self.name], self.manifest.onnx
        references, indices, limits = vectors.references(self.manifest.output_kinds), vectors.indices, target.limits
        run = judge_run(references, got, indices, limits, name="test_vectors", ran_on=ran_on, options=options)
        verdict = verdict_of(self.name, target.precision, [run])
        if not verdict.passed:
            from paritygate.pipeline.diagnosis.lab import Lab
            from paritygate.pipeline.diagnosis.run import diagnose

            source = Interface(
                inputs=[port for port in graph.inputs if port.name in vectors.inputs[0]], outputs=graph.outputs
            )
            lab = Lab(self.workspace, source, vectors.inputs, self.folder / graph.file, reopen)
            diagnose(verdict, references, got, indices, limits, target.precision, lambda: lab)
        return TargetResult(status="passed" if verdict.passed else "failed", verdict=verdict)
