"""The whole on a target: on this computer or the simulator, on the screen, on an Arm CPU, and on listed devices."""

import itertools
import statistics
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial

from paritygate.pipeline._support.errors import Unavailable
from paritygate.pipeline._support.progress import working
from paritygate.pipeline.convert.built import Built
from paritygate.pipeline.convert.emulating import cannot_emulate
from paritygate.pipeline.evaluate.budget import WHEN_IN_DOUBT
from paritygate.pipeline.evaluate.crashes import crash_cause
from paritygate.pipeline.gate.arm_limits import arm_limits, for_the_hardest
from paritygate.pipeline.gate.costs import hold_to_limits
from paritygate.pipeline.gate.limits import for_the_whole
from paritygate.pipeline.judge.whole.base import Findings, Outcome, Plan, Whole, metric_findings
from paritygate.pipeline.judge.whole.fixes import tried_fix
from paritygate.pipeline.judge.whole.places import on_the_host, on_the_screen
from paritygate.pipeline.places.arm64 import Arm64
from paritygate.pipeline.places.base import Place
from paritygate.pipeline.places.emulator.budget import BUDGET, MANY_MINUTES
from paritygate.pipeline.places.registry import place_named
from paritygate.schemas.jobs import TargetGateJob
from paritygate.schemas.verdict import Cause, Role

LEAST_CALL = BUDGET / 6000  # what the emulated Python spends around any call, however small the network


def judge_built(whole: Whole, networks: Mapping[str, Built], job: TargetGateJob) -> Findings:
    """`networks` have each passed on single calls. A failure gets its cause, and a fix that was tried."""
    passes = _Passes(whole, networks, job)
    passes.run()
    findings = metric_findings(passes.outcomes, next(iter(networks.values())).converted.job.precision)
    findings.warnings, findings.notes = passes.warnings, passes.notes
    findings.causes += passes.causes
    failed = next((one for one in passes.outcomes if one.is_wrong), None)
    if failed and failed.crash:
        name, host = failed.plan.name, next(iter(networks.values())).converted.backend.gate_device
        device = None if name == Role.SCREEN else host if failed is passes.outcomes[0] else place_named(name)
        findings.causes.insert(0, crash_cause(device, failed.crash, whole.workspace))
    elif failed:
        with working("Looking for the cause"):
            cause, blamed = whole.blame(failed)
        fixes = tried_fix(whole, networks, blamed, passes.outcomes[0].plan, failed, job), whole.advice(blamed)
        findings.causes.insert(0, cause.model_copy(update={"fix": " ".join(filter(None, fixes))}))
    else:
        findings.warnings += _wandering_states(passes.outcomes)
    return findings


@dataclass
class _Passes:
    whole: Whole
    networks: Mapping[str, Built]
    job: TargetGateJob
    outcomes: list[Outcome] = field(default_factory=list)
    causes: list[Cause] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def run(self) -> None:
        whole, job, builds = self.whole, self.job, [one.converted for one in self.networks.values()]
        self._plan = on_the_host(self.networks, self._indices(), for_the_whole(job.limits, job.stated))
        self.outcomes.append(whole.judge(self._plan))
        if not self.outcomes[0].run.passed:
            return
        self._arm_limits = job.arm_limits or arm_limits("fp16", self._plan.limits)
        plan = on_the_screen(self.networks, self._plan.indices, self._arm_limits)
        screen = plan and whole.judge(plan)
        by_default = [Arm64.kind] * any(one.job.emulate != "never" for one in builds)
        for device in map(place_named, dict.fromkeys([*by_default, *job.devices])):
            self._on(device, screen or self.outcomes[0])
        if screen and not self._is_overruled(screen):
            self.outcomes.append(screen)

    def _indices(self) -> list[int]:
        """Without the samples that have set int8 ranges, if that leaves enough."""
        builds = list(self.networks.values())
        gated, seen = self.whole.model.whole.gated(builds[0].converted.job.size), set[int]()
        for one in builds:
            samples = one.graphs.model.samples
            for index in (
                samples.quantization_split(one.converted.job.size)[0] if one.converted.record.quantization else ()
            ):
                seen.update((samples.index.entries[index].origin or ())[:1])
        return unseen if len(unseen := [index for index in gated if index not in seen]) > 1 else gated

    def _on(self, device: Place, ranking: Outcome) -> None:
        is_required = device.name in self.job.devices
        networks = {name: partial(one.open_on, device) for name, one in self.networks.items()}
        plan = replace(self._plan, name=device.name, networks=networks)
        if self._is_fp16 and (isinstance(device, Arm64) or self._is_arm(device)):
            plan = replace(plan, limits=self._arm_limits)
        if isinstance(device, Arm64) and not device.is_native:
            if not (affordable := self._within_budget(plan, ranking, is_required)):
                self.notes.append(
                    f"The whole would take many minutes on {device.describe()}, so only single calls ran there. "
                    "Add arm64 to the target's devices to run it whole."
                )
                return
            plan = affordable
        which = f"{len(plan.indices)} of {len(self._plan.indices)} {self.whole.noun}"
        which = which if plan.share == 1 else f"the first {plan.share:.0%} of the hardest stream"
        try:
            with working(f"Running the whole on {device.describe()}, for {which}"):
                self.outcomes.append(outcome := self.whole.judge(plan))
        except Unavailable as error:
            if not isinstance(device, Arm64):
                raise
            raise cannot_emulate(self.job.target, device, error, is_required) from None
        if outcome.run.measured:
            self.causes += hold_to_limits(outcome.run, outcome.run.measured, self.job.limits)
        self.notes.append(f"The whole ran on {device.describe()} for {which}.")

    @property
    def _is_fp16(self) -> bool:
        return any(one.converted.is_fp16_on_arm for one in self.networks.values())

    def _is_arm(self, device: Place) -> bool:
        with next(iter(self.networks.values())).open_on(device) as session:
            return session.on_arm

    def _within_budget(self, plan: Plan, ranking: Outcome, is_required: bool) -> Plan | None:
        """The hardest samples that the budget holds, or the beginning of the hardest. None if that is too much too."""
        whole, ranked = self.whole, self.whole.for_a_few(ranking.worst(len(plan.indices)))
        work = {
            name: max(statistics.mean(it.work for it in one.graphs.ranges.samples.values()), LEAST_CALL)
            for name, one in self.networks.items()
        }
        costs = [sum(count * work[name] for name, count in whole.calls(index).items()) for index in ranked]
        budget = BUDGET * (1 if ranking.run.passed else WHEN_IN_DOUBT)
        count = max(sum(total <= budget for total in itertools.accumulate(costs)), 1)
        share = min(budget / costs[0], 1.0) if whole.can_stop_early else 1.0
        if (max(work.values()) if whole.can_stop_early else costs[0]) > MANY_MINUTES and not is_required:
            return None
        limits, is_all = (
            for_the_hardest(plan.limits, count, len(plan.indices)),
            count == len(plan.indices) and share == 1,
        )
        return replace(plan, indices=sorted(ranked[:count]), limits=limits, is_scored=is_all, share=share)

    def _is_overruled(self, screen: Outcome) -> bool:
        """The screen yields only to an Arm CPU that has failed too, or has run its worst sample to the end."""
        on_arm = [one for one in self.outcomes if one.plan.name == Arm64.kind]
        if screen.run.passed or screen.crash or not on_arm:
            return False
        if not on_arm[0].run.passed:
            return True
        if is_right := on_arm[0].plan.share == 1 and screen.worst(1)[0] in on_arm[0].plan.indices:
            self.warnings.append(
                "The fp16 screen fails the whole, but an Arm CPU is right on its worst, and overrules it."
            )
        return is_right


def _wandering_states(outcomes: list[Outcome]) -> list[str]:
    """A state that no application reads blocks nothing, but one whose error still grows may on a longer stream."""
    growing = {
        line.output: line
        for one in outcomes
        for line in one.run.timelines
        if line.is_state and line.errors[-1] > max(line.limit, line.errors[len(line.errors) // 2])
    }
    return [
        f'The error of the state "{name}" reaches {line.errors[-1]:.2g} after {line.steps} steps, and still grows. '
        "The other outputs are right so far. Gate streams as long as your application runs without a reset."
        for name, line in growing.items()
    ]
