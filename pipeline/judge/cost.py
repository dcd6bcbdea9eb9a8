"""Giving a target's verdict its cost, and holding its files to `max_size_mb`."""

from paritygate.pipeline.convert.converted import Converted
from paritygate.pipeline.gate.costs import size_causes
from paritygate.pipeline.judge.gate import Gate
from paritygate.schemas.cost import Cost


def add_cost(gate: Gate, converted: Converted) -> None:
    """For a model in parts, each part's verdict gets its own, and the model's gets that of one whole sample."""
    for name, own in gate.networks.items():
        own.verdict.cost = converted.part(name).record.cost
    if gate.parts:
        gate.verdict.cost = _of_the_whole(gate)
    files = {name: converted.part(name).files for name in gate.networks}
    limit, precision = gate.job.limits.max_size_mb, converted.job.precision
    gate.verdict.causes += size_causes([file for own in files.values() for file in own], limit, precision)
    for name, part in gate.parts.items():
        if (own_limit := part.job.limits.max_size_mb) != limit:  # it is the part's own, and not handed down
            part.verdict.causes += size_causes(files[name], own_limit, part.verdict.precision)


def _of_the_whole(gate: Gate) -> Cost | None:
    """Each call counts at its part's largest size, on the sample that is then the most work."""
    costs = {name: cost for name, part in gate.parts.items() if (cost := part.verdict.cost)}
    if len(costs) < len(gate.parts):
        return None
    by_sample = (
        {name: calls.get(name, 0) * cost.multiply_adds for name, cost in costs.items()}
        for calls in gate.model.record.calls
    )
    work = max(by_sample, key=lambda one: sum(one.values()))
    return Cost(
        multiply_adds=(total := sum(work.values())),
        weight_bytes=sum(one.weight_bytes for one in costs.values()),
        peak_activation_bytes=max(one.peak_activation_bytes for one in costs.values()),
        int8_share=round(sum(work[name] * one.int8_share for name, one in costs.items()) / (total or 1), 4),
    )
