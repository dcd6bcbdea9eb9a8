"""The gate on a converted target: the shipped file, in a fresh process, from pixels."""

import shutil
from functools import partial

from paritygate.pipeline.arrays import read_samples
from paritygate.pipeline.backends import backend_named
from paritygate.pipeline.backends.session import Session
from paritygate.pipeline.exported import Exported
from paritygate.pipeline.files import read_json
from paritygate.pipeline.gate.runs import judge_run
from paritygate.pipeline.gating.trial import Pass, Trial
from paritygate.pipeline.process.workspace import Workspace
from paritygate.pipeline.settings.ports import as_application
from paritygate.schemas.jobs import ConvertJob, TargetGateJob
from paritygate.schemas.records import Conversion
from paritygate.schemas.verdict import Verdict


class TargetGate:
    def __init__(self, job: TargetGateJob, built: ConvertJob, workspace: Workspace) -> None:
        self.job, self.built, self.workspace = job, built, workspace
        self.model, self.backend = Exported(job.model), backend_named(built.backend)
        self.step = self.model.paths.target(job.target)
        self.conversion = read_json(self.step.record, Conversion)
        references = self.model.samples.references(self.model.reference, job.kinds, built.size)
        self.trial = Trial(job.target, built.precision, self.model, references)

    def judge(self) -> Verdict:
        conversion, trial, step = self.conversion, self.trial, self.step
        if recorded := conversion.simulation:
            shutil.copyfile(step.simulated, step.results)
            self._judge_recording("model")
        else:
            trial.run("model", partial(self.open, "cpu"), conversion.gate_samples, self.job.limits, step.results)
        if conversion.float_build:
            self._judge_recording("float_build")
        for device in self.job.devices:
            results = self.workspace.scratch / f"{len(trial.passes)}.bin"
            trial.run(device, partial(self.open, device), conversion.gate_samples, self.job.limits, results)
        paths = self.model.paths
        verdict = trial.verdict((paths.simplify if conversion.route == "simplified" else paths.export).results)
        verdict.warnings += conversion.warnings
        verdict.notes += conversion.notes
        if recorded and not self.job.devices:
            verdict.notes.append("The simulator ran the build in memory. The shipped bytes have not run.")
        return verdict

    def open(self, device: str) -> Session:
        interface = as_application(self.conversion.interface, self.job.app)
        files = self.backend.model_files(self.step.output)
        return self.backend.open(files, interface, self.built.precision, device, self.workspace)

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
        self.trial.passes.append(Pass(run, outputs, indices, limits, precision, partial(self._rebuild, precision)))

    def _rebuild(self, precision: str) -> Session:
        from paritygate.pipeline.convert.run import Converter

        return Converter(self.built, self.workspace).rebuild(self.conversion, precision)
