"""Warning of a limit that the user has set and that no check was held to."""

from collections.abc import Collection, Iterator

from paritygate.pipeline._support.errors import some
from paritygate.schemas.limits import Limits, OutputLimits
from paritygate.schemas.verdict import OutputFigures, Verdict

_OF_METRICS = {"min_metric", "max_metric_drop"}
_OF_COSTS = {"max_latency_ms", "max_memory_mb"}
_NOT_CHECKS = {"tie_margin", "outputs", "max_resize_error", "max_size_mb", *_OF_METRICS, *_OF_COSTS}
_OF_DECISIONS = {"min_agreement", "min_sample_agreement"}


def unused_limits(verdict: Verdict, stated: Limits, names: Collection[str], holds_size: bool = False) -> Iterator[str]:
    """`stated` holds only what the user wrote, and `names` are the model's outputs."""
    if not verdict.runs or not (outputs := verdict.runs[0].outputs):
        return
    for limits, whose in [(stated, ""), *((one, f' of "{name}"') for name, one in stated.outputs.items())]:
        checked = {check.name for metric in verdict.metrics for check in metric.checks}
        for key in sorted(_OF_METRICS & limits.model_dump(exclude_none=True).keys() - checked):
            yield f"{key}{whose} checked nothing: a metric needs a `kind` that finds something, or a `metric`."
    timed = {check.name for run in verdict.runs if run.measured for check in run.measured.checks}
    for key in sorted(_OF_COSTS & stated.model_dump(exclude_none=True).keys() - timed):
        yield f"{key} checked nothing: it is measured on an adb or ssh device. Add one to `devices`."
    if stated.max_size_mb is not None and not holds_size:
        yield "max_size_mb checked nothing: it holds for a target's files, as they are built."
    yield from _unused(stated, outputs, "")
    for name, limits in stated.outputs.items():
        if name in names:
            yield from _unused(limits, [one for one in outputs if one.name.startswith(name)], f' of "{name}"')
        else:
            yield f'The limits for "{name}" checked nothing: there is no such output. There are: {some(list(names))}.'


def _unused(limits: OutputLimits, outputs: list[OutputFigures], whose: str) -> Iterator[str]:
    used = {check.name for output in outputs for check in output.checks}
    if any(output.unchecked for output in outputs):  # these have said why already
        return
    for key in limits.model_dump(exclude_none=True, exclude=_NOT_CHECKS | used):
        if key in _OF_DECISIONS:
            yield f"{key}{whose} checked nothing: an output has decisions only once it is given a `kind`."
        else:
            yield f"{key}{whose} checked nothing: class numbers are compared as decisions. Set min_agreement instead."
