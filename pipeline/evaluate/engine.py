"""`evaluate`: the one way to run a model somewhere and judge it.

The gates, the search for a route, fp16 repair, `tune`, `audit` and `verify` all use it, so they cannot disagree on the
samples that a place gets, on its limits, on what a crash means, or on which place decides.
"""

import math
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path

from paritygate.pipeline._support.arrays import Arrays, Lazy, write_samples
from paritygate.pipeline._support.errors import ToolError, Unavailable
from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline._support.progress import working
from paritygate.pipeline.evaluate.drivers.base import Answers
from paritygate.pipeline.evaluate.drivers.single_calls import SingleCalls
from paritygate.pipeline.evaluate.model import Model
from paritygate.pipeline.evaluate.planning import describe_plan, plan_for, processes_for
from paritygate.pipeline.evaluate.trials import Ruling, Trial, ruling_on
from paritygate.pipeline.gate.allowances import JOIN_TIE
from paritygate.pipeline.gate.arm_limits import for_the_hardest
from paritygate.pipeline.gate.costs import hold_to_limits, version_warnings
from paritygate.pipeline.model.parts.joiner import JoinFailed
from paritygate.pipeline.places.base import Place
from paritygate.pipeline.places.cpu import Cpu
from paritygate.pipeline.places.host import Host
from paritygate.schemas.jobs import ALONE
from paritygate.schemas.limits import Limits
from paritygate.schemas.records import Recording
from paritygate.schemas.verdict import Cause, Run, Verdict

FOLLOWED_LAYERS = 4  # those with the largest error on a device, whose effect on the outputs is computed
_OVERRULED = "The fp16 screen fails it, but an Arm CPU is right on the screen's worst samples, and overrules it."

Recorded = Sequence[tuple[Recording, Sequence[Arrays]]]


def evaluate(
    model: Model,
    indices: Sequence[int],
    places: Iterable[Place],
    limits: Limits,
    workspace: Workspace,
    arm_limits: Limits | None = None,
    recorded: Recorded = (),
) -> "Evaluation":
    """Runs the samples `indices` in each place in turn, and judges them. If the host fails, no other place runs.

    `arm_limits` hold where the model computes in a phone's fp16. A place whose outputs are `recorded` is only judged.
    It raises Unavailable for a place that is not there, and ToolError if a single call crashes on this computer.
    """
    evaluation = Evaluation(model, list(indices), limits, arm_limits or limits, workspace, recorded)
    for place in places:
        evaluation.run_in(place)
        if isinstance(place, Host) and not evaluation.passed:
            break
    return evaluation


@dataclass
class Evaluation:
    """The trials of one model so far, in the order in which they ran."""

    model: Model
    indices: list[int]
    limits: Limits
    arm_limits: Limits
    workspace: Workspace
    recorded: Recorded = ()
    trials: list[Trial] = field(default_factory=list)
    _rulings: dict[int, Ruling] = field(default_factory=dict)  # by the position of a failed estimate
    _causes: list[Cause] = field(default_factory=list)
    _warnings: list[str] = field(default_factory=list)
    _notes: list[str] = field(default_factory=list)

    @property
    def deciding(self) -> list[Trial]:
        """The trials that count, with any estimate last."""
        kept = [one for at, one in enumerate(self.trials) if self._rulings.get(at, Ruling.STANDS) is Ruling.STANDS]
        return sorted(kept, key=lambda one: one.is_estimate)

    @property
    def passed(self) -> bool:
        return all(one.run.passed for one in self.deciding)

    @property
    def wrong(self) -> Trial | None:
        """The first trial that counts and has wrong outputs."""
        return next((one for one in self.deciding if one.is_wrong), None)

    def run_in(self, place: Place) -> None:
        """Adds that place's trials."""
        if known := [one for one in self.recorded if one[0].place == place.name]:
            self.trials += [self._judged(place, recording, Answers(outputs)) for recording, outputs in known]
        elif plan := plan_for(place, self.model, self.indices, self.trials):
            self.trials += [self._run(place, recording) for recording in plan]
        else:
            self._note_too_large(place, "The whole", "only single calls ran there")
        failed = ((at, one) for at, one in enumerate(self.trials) if one.is_estimate and not one.run.passed)
        self._rulings = {at: ruling_on(one, self.trials) for at, one in failed}

    def add_to(self, verdict: Verdict) -> None:
        """Gives the verdict the runs that count, the causes that need no diagnosis, and the warnings and notes."""
        for one in self.deciding:
            verdict.runs.append(one.run)
            verdict.notes += one.answers.notes
            if crash := one.recording.crash:
                fix = f"{one.place.crash_fix} The log is {self.workspace.log}."
                verdict.causes.append(Cause(kind="crash", message=f"On {one.place.describe()}: {crash}.", fix=fix))
        verdict.causes += self._causes
        verdict.warnings += self._warnings + [_OVERRULED] * (Ruling.CONTRADICTED in self._rulings.values())
        verdict.notes += self._notes + [_OVERRULED] * (Ruling.OVERRULED in self._rulings.values())

    def _run(self, place: Place, recording: Recording) -> Trial:
        file = Path(tempfile.mkdtemp(dir=self.workspace.scratch), "outputs")
        run_there, title = self._run_samples if recording.layers is None else self._run_layers, self._which(recording)
        try:
            with working(f"Running {title} on {place.describe()}") if place.budget < math.inf else nullcontext():
                answers = run_there(place, recording, file)
        except Unavailable:
            raise
        except JoinFailed as error:
            return self._broken_off(place, recording, f"it did not run to the end: {error.reason}")
        except ToolError as error:
            if isinstance(place, Cpu) and isinstance(self.model.driver, SingleCalls):
                raise
            recording.crash, recording.in_fp16 = error.reason, False
            return self._judged(place, recording, Answers([]))
        return replace(self._judged(place, recording, answers), file=file)

    def _run_samples(self, place: Place, recording: Recording, file: Path) -> Answers:
        networks = self.model.networks
        with ExitStack() as held:
            sessions = {name: held.enter_context(one.open(place, self.workspace)) for name, one in networks.items()}
            first = next(iter(sessions.values()))
            recording.ran_on = first.ran_on
            recording.in_fp16 = any(
                one.asks_for_fp16 and place.computes_in_fp16(sessions[name]) for name, one in networks.items()
            )
            if place.budget < math.inf and self.model.loads:
                first.share_among(processes_for(recording, self.model, first))
            answers = self.model.driver.run(sessions, recording, self._limits_for(recording), file)
            # Only now, since an emulator would first have to load the model, and its other processes would wait.
            recording.options = first.options if len(sessions) == 1 else {}
            return answers

    def _run_layers(self, place: Place, recording: Recording, file: Path) -> Answers:
        """This computer goes on from what the worst layers gave there, so that only harm to the outputs counts."""
        driver, network, (index,) = self.model.driver, self.model.networks[ALONE], recording.samples
        assert isinstance(driver, SingleCalls) and network.layers
        layers = network.layers(driver.inputs[index])
        found = sorted(layers.errors_on(place), key=lambda one: -one.error)
        results = [layers.outputs_with(one.tensor, one.on_device) for one in found[:FOLLOWED_LAYERS]]
        worst = max(results, key=lambda outputs: driver.errors([outputs], [index], self.limits)[index])
        recording.layers, recording.in_fp16 = len(found), network.asks_for_fp16
        recording.options = layers.model.runtime.options if layers.model.runtime else {}
        return Answers(write_samples(file, [worst]))

    def _limits_for(self, recording: Recording) -> Limits:
        limits = self.arm_limits if recording.in_fp16 else self.limits
        return for_the_hardest(limits, len(recording.samples), len(self.indices))

    def _judged(self, place: Place, recording: Recording, answers: Answers) -> Trial:
        if recording.crash:
            return self._broken_off(place, recording, "it did not run to the end")
        driver, limits = self.model.driver, self._limits_for(recording)
        run = driver.judge(answers.settled or answers.outputs, recording.samples, limits)
        run.name, run.scope, run.ran_on, run.options = recording.name, driver.scope, recording.ran_on, recording.options
        for figures in run.outputs:
            if count := answers.ties[figures.name, figures.size]:
                figures.forgiven[JOIN_TIE] = count
        if recording.share == 1 and not run.problems:  # on what the model really answers, ties and all
            driver.score(run, *self._whole_set(answers.outputs, recording.samples), limits)
        if answers.measured:
            self._causes += hold_to_limits(run, answers.measured, self.limits)
            runtimes = (one.shipped.runtime for one in self.model.networks.values() if one.shipped)
            self._warnings += [said for runtime in runtimes if runtime for said in version_warnings(run, runtime)]
        if recording.layers is not None:
            instead = f"its {recording.layers} riskiest layers ran there, on their real inputs"
            self._note_too_large(place, "A whole sample", instead)
        elif place.budget < math.inf:
            self._notes.append(f"On {place.describe()}, run.py ran {self._which(recording)}.")
        return Trial(place, driver, recording, answers, limits, run)

    def _broken_off(self, place: Place, recording: Recording, problem: str) -> Trial:
        driver = self.model.driver
        run = Run(name=recording.name, scope=driver.scope, passed=False, ran_on=recording.ran_on, problems=[problem])
        return Trial(place, driver, recording, Answers([]), self.limits, run)

    def _whole_set(self, outputs: Sequence[Arrays], indices: Sequence[int]) -> tuple[Sequence[Arrays], Sequence[int]]:
        """The hardest few samples have no metric of their own, so they take their places in the first trial."""
        if not self.trials or len(indices) >= len((first := self.trials[0]).indices) or first.run.problems:
            return outputs, indices
        own = {index: at for at, index in enumerate(indices)}

        def sample(at: int) -> Arrays:
            return outputs[own[first.indices[at]]] if first.indices[at] in own else first.outputs[at]

        return Lazy(range(len(first.indices)), sample), first.indices

    def _which(self, recording: Recording) -> str:
        return describe_plan(recording, len(self.indices), self.model.driver.noun)

    def _note_too_large(self, place: Place, what: str, instead: str) -> None:
        self._notes.append(
            f"{what} is too much work for {place.describe()}, so {instead}. "
            f"Add {place.name} to the target's devices to run it whole."
        )
