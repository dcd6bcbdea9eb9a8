"""A target's passes on the screen, on an Arm CPU, and on the devices that it lists."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from paritygate.pipeline._support.arrays import Arrays, read_samples, select
from paritygate.pipeline._support.errors import ToolError, Unavailable
from paritygate.pipeline.convert.converted import Converted
from paritygate.pipeline.convert.emulating import Emulator, outputs_file
from paritygate.pipeline.data.ports import as_application
from paritygate.pipeline.evaluate.budget import hardest_first
from paritygate.pipeline.evaluate.crashes import crash_cause
from paritygate.pipeline.evaluate.recording import record
from paritygate.pipeline.gate.arm_limits import for_the_hardest
from paritygate.pipeline.gate.costs import hold_to_limits, version_warnings
from paritygate.pipeline.gate.runs import errors_by_sample, judge_run
from paritygate.pipeline.judge.trial import Pass, Trial
from paritygate.pipeline.model.exported import Graphs
from paritygate.pipeline.places.arm64 import Arm64
from paritygate.pipeline.places.base import Place
from paritygate.pipeline.places.cpu import Cpu
from paritygate.pipeline.places.registry import place_named
from paritygate.schemas.jobs import TargetGateJob
from paritygate.schemas.limits import Limits
from paritygate.schemas.records import Emulation, Recording
from paritygate.schemas.verdict import Cause, Role, Run

LAYERS = "arm64_layers"  # the name of the run in which only the riskiest layers were emulated


@dataclass
class DevicePasses:
    """Adds passes to the trial, and collects what the verdict is to say of them."""

    job: TargetGateJob
    graphs: Graphs
    converted: Converted
    trial: Trial
    causes: list[Cause] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def judge(self, screened: Callable[[], Sequence[Arrays]]) -> None:
        """`screened` gives the screen's outputs for every gated sample. A target that has failed gets no screen."""
        conversion, listed, is_sound = self.converted.record, self.job.devices, not self.trial.failed()
        self._screened, self._indices, crash = None, conversion.gate_samples, None
        if is_sound and self.converted.is_fp16_on_arm:
            try:
                self._screened = screened()
            except ToolError as error:
                crash = error.reason
        self._model = self.converted.runnable(as_application(conversion.interface, self.job.app))
        by_default = [Arm64.kind] if is_sound and self.converted.job.emulate != "never" else []
        for device in map(place_named, dict.fromkeys([*by_default, *listed])):
            self._emulate(device, device.name in listed) if isinstance(device, Arm64) else self._run(device)
        if self._screened is not None:
            self._add_screen(self._screened)
            if self.converted.job.emulate == "never" and not listed:
                self.notes.append("Its fp16 arithmetic was only screened, since `tools.emulate` is false.")
        elif crash:
            self._without_a_screen(crash)

    def _emulate(self, device: Arm64, is_listed: bool) -> None:
        """The conversion has mostly run the default core already, to prove its repairs."""
        trial, emulations, path = self.trial, self.converted.record.emulations, self.converted.emulated
        if device.address or not emulations:
            errors = errors_by_sample(trial.references, self._screened or trial.passes[0].outputs, self._indices)
            emulator, path = Emulator(device, self.graphs, self.converted, trial.workspace, is_listed), self._path()
            emulations = emulator.run(self._model, hardest_first(errors, self.graphs.ranges.samples), path)
        for emulation in emulations:
            self._add_emulation(device, emulation, outputs_file(path, emulation))

    def _add_emulation(self, device: Arm64, emulation: Emulation, path: Path) -> None:
        if not (recording := emulation.recording):
            return self._add_crash(device, str(emulation.crash))
        count, total = len(recording.samples), len(self._indices)
        limits = for_the_hardest(self.job.arm_limits or self.job.limits, count, total)
        run = self._add(device, recording, path, limits, True)
        if emulation.layers is None:
            which = f"the hardest {count} of {total}" if count < total else f"all {total}"
            self.notes.append(f"The shipped file ran through run.py on {device.describe()}, for {which} samples.")
        else:
            run.name = LAYERS
            self.notes.append(
                f"A whole sample would take many minutes on {device.describe()}, so its {emulation.layers} riskiest "
                "layers ran there, on their real inputs. Add arm64 to the target's devices to run it whole."
            )

    def _run(self, device: Place) -> None:
        trial, path = self.trial, self._path()
        try:
            with device.open(self._model, trial.workspace) as session:
                recording = record(session, trial.model.samples, self._indices, path, f"Running on {device.name}")
                measured = session.measured()
        except Unavailable:
            raise
        except ToolError as error:
            return self._add_crash(device, error.reason)
        limits = self.job.arm_limits if session.on_arm and self.job.arm_limits else self.job.limits
        run = self._add(device, recording, path, limits, session.on_arm)
        if measured:
            self.causes += hold_to_limits(run, measured, self.job.limits)
            self.warnings += version_warnings(run, self.converted.runtime)

    def _path(self) -> Path:
        return self.trial.workspace.scratch / f"{len(self.trial.passes)}.bin"

    def _add(self, device: Place, recording: Recording, path: Path, limits: Limits, on_arm: bool) -> Run:
        trial = self.trial
        reopen = partial(device.open, self._model, trial.workspace)
        one = trial.add(device.name, recording, read_samples(path), limits, trial.precision, reopen)
        one.arm = device if on_arm and self.job.arm_limits else None
        return one.run

    def _add_crash(self, device: Place, reason: str) -> None:
        self._add_failure(device.name, device.kind, crash_cause(device, reason, self.trial.workspace))

    def _add_failure(self, name: str, ran_on: str, cause: Cause) -> None:
        run = Run(name=name, passed=False, ran_on=ran_on, problems=["it did not run to the end"])
        self.trial.passes.append(Pass(run, [], [], self.job.limits, self.trial.precision, None))
        self.causes.append(cause)

    def _whole_samples_on_arm(self) -> list[Pass]:
        """The passes that show all that the screen does, for the samples that they have run."""
        on_arm = [one for one in self.trial.passes if one.arm and one.run.name != LAYERS]
        return [one for one in on_arm if not (isinstance(one.arm, Arm64) and one.arm.address)]

    def _without_a_screen(self, reason: str) -> None:
        if any(len(one.indices) == len(self._indices) for one in self._whole_samples_on_arm()):
            self.notes.append("The fp16 screen could not run, but an Arm CPU has run every sample.")
            return
        self._add_failure(Role.SCREEN, Cpu.kind, crash_cause(None, reason, self.trial.workspace))

    def _add_screen(self, outputs: Sequence[Arrays]) -> None:
        """The screen decides only where no Arm CPU has run, and only if that CPU does not contradict it."""
        trial, limits, on_arm = self.trial, self.job.arm_limits, self._whole_samples_on_arm()
        assert limits
        screen = Recording(samples=self._indices, ran_on=Cpu.kind, options={})
        if trial.add(Role.SCREEN, screen, outputs, limits, trial.precision, None).run.passed or not on_arm:
            return
        if not trial.passes[-1].is_wrong:  # only its metric is past a limit, and an Arm CPU has given its own
            trial.passes.pop()
            return
        ran = {index for one in on_arm for index in one.indices}
        sides = [[at for at, index in enumerate(self._indices) if (index in ran) == seen] for seen in (True, False)]
        there, elsewhere = (
            not places
            or judge_run(
                trial.references,
                select(outputs, places),
                select(self._indices, places),
                for_the_hardest(limits, len(places), len(outputs)),
            ).passed
            for places in sides
        )
        if not all(one.run.passed for one in on_arm):
            trial.passes.pop()  # it would only say the same again
        elif elsewhere or not there:
            trial.passes.pop()
            said = "The fp16 screen fails it, but an Arm CPU is right on the screen's worst samples, and overrules it."
            (self.notes if elsewhere else self.warnings).append(said)
