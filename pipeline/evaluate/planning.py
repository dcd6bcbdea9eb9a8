"""Choosing what a place runs: every sample, or what its budget holds."""

import math
from collections.abc import Sequence
from functools import partial

from paritygate.pipeline._support.process.workspace import Workspace
from paritygate.pipeline.evaluate.budget import WHEN_IN_DOUBT, WORTH_A_PROCESS, within_budget
from paritygate.pipeline.evaluate.drivers.single_calls import SingleCalls
from paritygate.pipeline.evaluate.model import Model
from paritygate.pipeline.evaluate.trials import Trial
from paritygate.pipeline.places.base import Place
from paritygate.pipeline.places.host import Host
from paritygate.pipeline.places.session import Session
from paritygate.schemas.jobs import ALONE
from paritygate.schemas.records import Recording


def plan_for(place: Place, model: Model, indices: list[int], earlier: Sequence[Trial]) -> list[Recording]:
    """The runs to make there, with no results yet. The `earlier` trials show which samples are the hardest.

    Of a sample that is too much work, the riskiest layers run. A stream or a `join` that is too much does not run.
    """
    driver, loads, planned = model.driver, model.loads, partial(Recording, place=place.name, ran_on=place.kind)
    if place.budget == math.inf or not loads:
        return [planned(samples=indices)]
    of_all = [one for one in earlier if one.outputs and (one.is_estimate or isinstance(one.place, Host))]
    ranked = driver.hardest_first(of_all[-1].errors if of_all else dict.fromkeys(indices, 0.0), loads)
    work = {index: driver.work(index, loads) for index in ranked}
    large = [index for index in ranked if work[index] / driver.steps(index) > place.largest_sample]
    in_doubt = any(one.is_estimate and not one.run.passed for one in earlier)
    budget, plan = place.budget * (WHEN_IN_DOUBT if in_doubt else 1), []
    if others := [index for index in ranked if index not in large]:
        share = min(budget / work[others[0]], 1.0) if driver.steps(others[0]) > 1 else 1.0
        plan.append(planned(samples=sorted(within_budget(others, work, budget)), share=share))
    if large and isinstance(driver, SingleCalls):
        plan.append(planned(samples=large[:1], layers=0))
    return plan


def processes_for(recording: Recording, model: Model, session: Session) -> int:
    """Among how many processes a slow place's run is worth sharing."""
    work = sum(model.driver.work(index, model.loads) for index in recording.samples)
    return min(1 + int(work / session.speed / WORTH_A_PROCESS), len(recording.samples))


def begun_in(place: Place, model: Model, indices: list[int], workspace: Workspace) -> Session | None:
    """A session in a slow place that loads the model's one network meanwhile, if a long run is to follow there.

    A short one is not worth processes that a repair may make useless.
    """
    network, plan = model.networks[ALONE], plan_for(place, model, indices, ())
    whole = next((one for one in plan if one.layers is None), None)
    if place.budget == math.inf or not whole or not network.shipped or not model.loads:
        return None
    if sum(model.driver.work(index, model.loads) for index in whole.samples) < WORTH_A_PROCESS:
        return None
    assert isinstance(model.driver, SingleCalls)
    session = place.open(network.shipped, workspace)
    session.share_among(processes_for(whole, model, session))
    # The screen's worst is not known yet, but if there is room for two samples, the loudest is among them.
    loudest = max(whole.samples, key=lambda index: network.loads[index].loudest)
    session.begin(model.driver.inputs[loudest] if len(whole.samples) > 1 else None)
    return session


def describe_plan(recording: Recording, total: int, noun: str) -> str:
    """What runs, as words that can follow "Running". There are `total` samples, which are called `noun`."""
    if recording.layers is not None:
        return "the riskiest layers"
    if recording.share < 1:
        return f"the first {recording.share:.0%} of the hardest stream"
    count = len(recording.samples)
    return f"the hardest {count} of {total} {noun}" if count < total else f"all {total} {noun}"
