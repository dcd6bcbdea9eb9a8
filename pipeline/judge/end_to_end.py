"""Gating what an application really runs: whole streams on their own state, or all parts through `join`."""

from collections.abc import Callable, Collection, Mapping, Sequence

from paritygate.pipeline._support.progress import working
from paritygate.pipeline.evaluate.drivers.base import Driver
from paritygate.pipeline.evaluate.engine import Evaluation, evaluate
from paritygate.pipeline.evaluate.model import Model, end_to_end_driver
from paritygate.pipeline.evaluate.network import Network
from paritygate.pipeline.evaluate.trials import Trial
from paritygate.pipeline.gate.arm_limits import arm_limits
from paritygate.pipeline.gate.limits import end_to_end_limits
from paritygate.pipeline.judge.gate import Gate
from paritygate.pipeline.places.base import Place
from paritygate.pipeline.places.host import Host
from paritygate.schemas.limits import Limits

# From a failure and the networks at fault to its cure, and whether that was tried.
Fix = Callable[[Evaluation, Trial, Sequence[str]], tuple[str, bool]]


def judge_end_to_end(
    gate: Gate,
    networks: Mapping[str, Network],
    exact: Mapping[str, Network],
    fix: Fix,
    indices: Sequence[int] | None = None,
    places: Sequence[Place] = (),
    arm: Limits | None = None,
) -> Evaluation | None:
    """Adds to the gate's verdict, if its single calls have passed and the model is more than one call.

    `exact` holds each network in a form that is known to be right. By default all gated samples run, on the host.
    """
    if not gate.is_clear or not gate.can_judge():
        return None
    model, job, workspace = gate.model, gate.job, gate.workspace.inside("end-to-end")
    if not (driver := end_to_end_driver(model, job, gate.references, gate.scorer, exact, workspace)):
        return None
    limits, samples = end_to_end_limits(job.limits, job.stated), indices or model.whole.gated()
    evaluation = evaluate(
        Model(networks, driver), samples, places or [Host()], limits, workspace, arm or arm_limits("fp16", limits)
    )
    evaluation.add_to(gate.verdict)
    if failed := evaluation.wrong:

        def experiment(other: Driver, converted: Collection[str], few: Sequence[int]) -> dict[int, float]:
            mixed = Model({**exact, **{name: networks[name] for name in converted}}, other)
            return evaluate(mixed, few, [failed.place], failed.limits, workspace).trials[0].errors

        with working("Looking for the cause"):
            cause, blamed = driver.blame(failed.run, failed.errors, experiment)
        cure, cause.tried = fix(evaluation, failed, blamed)
        cause.fix = " ".join(filter(None, [cure, driver.advice(blamed)]))
        gate.verdict.causes.insert(0, cause)
    else:
        gate.verdict.warnings += _growing_states(evaluation)
    gate.explain_metrics(evaluation)
    return evaluation


def _growing_states(evaluation: Evaluation) -> list[str]:
    """A state that no application reads blocks nothing, but one whose error still grows may on a longer stream."""
    growing = {
        line.output: line
        for one in evaluation.deciding
        for line in one.run.timelines
        if line.is_state and line.errors[-1] > max(line.limit, line.errors[len(line.errors) // 2])
    }
    return [
        f'The error of the state "{name}" reaches {line.errors[-1]:.2g} after {line.steps} steps, and still grows. '
        "The other outputs are right so far. Gate streams as long as your application runs without a reset."
        for name, line in growing.items()
    ]
