"""The gate on a converted target: the shipped file, in a fresh process, from pixels."""

import shutil
from functools import partial

from paritygate.pipeline.arrays import read_samples
from paritygate.pipeline.backends import backend_named
from paritygate.pipeline.backends.session import Session
from paritygate.pipeline.bundle.write import Bundler
from paritygate.pipeline.exported import Exported
from paritygate.pipeline.files import read_json
from paritygate.pipeline.gate.runs import judge_run, worst_error
from paritygate.pipeline.gating.fp16_range import range_warnings
from paritygate.pipeline.gating.trial import Pass, Trial
from paritygate.pipeline.preprocessing.effects import blocking_causes, effect_warnings, measure_effects
from paritygate.pipeline.process.workspace import Workspace
from paritygate.pipeline.settings.ports import as_application
from paritygate.schemas.jobs import ConvertJob, TargetGateJob
from paritygate.schemas.records import Conversion
from paritygate.schemas.verdict import ImageEffect, Verdict


class TargetGate:
    def __init__(self, job: TargetGateJob, built: ConvertJob, workspace: Workspace) -> None:
        self.job, self.built, self.workspace = job, built, workspace
        self.model, self.backend = Exported(job.model), backend_named(built.backend)
        self.step = self.model.paths.target(job.target)
        self.conversion = read_json(self.step.record, Conversion)
        references = self.model.samples.references(self.model.reference, job.kinds, built.size)
        self.trial = Trial(job.target, built.precision, self.model, references, workspace)

    def judge(self) -> Verdict:
        conversion, trial, paths = self.conversion, self.trial, self.model.paths
        effects = self._judge_model()
        if conversion.float_build:
            self._judge_recording("float_build")
        for device in self.job.devices:
            results = self.workspace.scratch / f"{len(trial.passes)}.bin"
            trial.run(device, partial(self.open, device), conversion.gate_samples, self.job.limits, results).close()
        bundler = Bundler(self.job, self.built, conversion, trial)
        if not trial.failed():
            bundler.write(self.step.bundle, self.step.output)
        before = paths.simplify if conversion.route == "simplified" else paths.export
        verdict = trial.verdict(self.job.stated, before.results)
        verdict.warnings += conversion.warnings + bundler.warnings + range_warnings(paths, self.built.precision)
        verdict.notes += conversion.notes
        if conversion.simulation and not self.job.devices:
            verdict.notes.append("The simulator ran the build in memory. The shipped bytes have not run.")
        self._explain(verdict)
        verdict.resize_effects = effects
        verdict.warnings += effect_warnings(effects)
        verdict.causes += blocking_causes(effects)
        verdict.passed &= not verdict.causes
        return verdict

    def open(self, device: str) -> Session:
        interface = as_application(self.conversion.interface, self.job.app)
        files, built = self.backend.model_files(self.step.output), self.built
        return self.backend.open(files, interface, built.precision, device, self.workspace, built.platform)

    def _judge_model(self) -> list[ImageEffect]:
        trial, step = self.trial, self.step
        if self.conversion.simulation:
            shutil.copyfile(step.simulated, step.results)
            self._judge_recording("model")
            return measure_effects(trial, self.backend, None)
        indices = self.conversion.gate_samples
        with trial.run("model", partial(self.open, "cpu"), indices, self.job.limits, step.results) as session:
            return measure_effects(trial, self.backend, session)

    def _judge_recording(self, name: str) -> None:
        is_float = name == "float_build"
        recording = self.conversion.float_build if is_float else self.conversion.simulation
        assert recording is not None
        outputs = read_samples(self.step.float_results if is_float else self.step.simulated)
        limits = self.job.float_limits if is_float else self.job.limits
        precision = self.backend.float_precision if is_float else self.built.precision
        indices, references = recording.samples, self.trial.references
        run = judge_run(
            references, outputs, indices, limits, name=name, ran_on=recording.ran_on, options=recording.options
        )
        reopen = partial(self._rebuild, precision, as_app=not is_float)
        self.trial.passes.append(Pass(run, outputs, indices, limits, precision, reopen))

    def _rebuild(self, precision: str, as_app: bool) -> Session:
        from paritygate.pipeline.convert.run import Converter

        session = Converter(self.built, self.workspace).rebuild(self.conversion, precision)
        if as_app:
            session.rebind(as_application(session.interface, self.job.app))
        return session

    def _explain(self, verdict: Verdict) -> None:
        failed, runs = self.trial.failed(), {one.run.name: one.run for one in self.trial.passes}
        if not failed:
            return
        name, in_float = failed.run.name, runs.get("float_build")
        if name == "float_build":
            verdict.notes.append(f"The conversion is wrong in {failed.precision}, before any precision is given up.")
        elif name != "model":
            verdict.notes.append(f"It passes on the {runs['model'].ran_on}, so the fault is {name}'s own.")
        self.trial.explain(
            verdict,
            self.model.paths.graph(self.conversion.route),
            derived=self.conversion.interface if self.job.app and name != "float_build" else None,
            float_error=worst_error(in_float) if in_float and name == "model" else None,
            target=self.job.target,
            keep=self.step.diagnosis,
        )
