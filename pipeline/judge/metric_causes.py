"""What a verdict says of its metrics: why one is past a limit, and where the samples are too few to tell."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from paritygate.pipeline._support.errors import some
from paritygate.pipeline.gate.metrics.interval import samples_needed
from paritygate.schemas.verdict import Cause, Check, Metric, Run

if TYPE_CHECKING:  # `compare` runs no model
    from paritygate.pipeline.judge.recipe_search import Found

_FIXES = {
    "int8": "Run `paritygate tune` on the target, give it more calibration samples, or use fp16.",
    "fp16": "Use fp32 where the runtime has it, or allow for this in the limit.",
    "fp32": "Near-ties fall either way in any build. Allow for them in the limit, or give more samples.",
}
_WORTH_NAMING = 0.1  # a recipe that gains this much is the wrong one's cure, even if it does not reach the limit


def too_few_warnings(run: Run) -> Iterator[str]:
    for metric in run.metrics:
        margin = max(metric.drop_interval[1] - metric.drop, metric.drop - metric.drop_interval[0])
        for limit in (check.limit for check in metric.checks if check.name == "max_metric_drop"):
            if margin > limit and metric.drop_interval[0] <= limit:
                enough = f"About {samples_needed(margin, metric.samples, limit):,} would." if limit else "No set can."
                yield (
                    f"{metric.samples} samples are too few to show a drop of {limit:g} in {_subject(metric)}: "
                    f"the true drop may be as large as {metric.drop_interval[1]:.2g}. {enough}"
                )


def metric_causes(
    run: Run, precision: str, is_wrong: bool, search: Callable[[Metric], "Found | None"]
) -> Iterator[Cause]:
    """A cause for each metric past a limit, but for the loss of a build that `is_wrong`, which has a cause already."""
    for metric in run.metrics:
        failed = [check for check in metric.checks if not check.passed]
        if missed := next((one for one in failed if one.name == "min_metric" and metric.reference < one.limit), None):
            yield _of_the_reference(metric, missed, search(metric))
        elif failed and not is_wrong:
            lost = [example.label for example in metric.examples if example.lost > 0]
            where = f" It loses most on {some(lost)}." if lost else ""
            yield Cause(
                kind="metric_drop",
                message=f"The outputs are within the limits for {precision}, but that noise takes {_subject(metric)} "
                f"from {metric.reference:.3g} to {metric.candidate:.3g}.{where}",
                fix=_FIXES.get(precision, "Use a higher precision."),
            )


def _of_the_reference(metric: Metric, check: Check, found: "Found | None") -> Cause:
    said = f"The reference itself has {_subject(metric)} at {metric.reference:.3g}, so no conversion is to blame."
    if found and (found.metric >= check.limit or found.metric > metric.reference + _WORTH_NAMING):
        rest = "" if found.metric >= check.limit else " That is still below min_metric."
        return Cause(
            kind="preprocess",
            message=f"{said} With another recipe it scores {found.metric:.3g}.{rest}",
            fix=f"Under inputs.{found.port}.preprocess, set {found}.",
            tried=True,
        )
    return Cause(
        kind="reference_metric",
        message=said,
        fix="Check that the input is prepared as in training, that the labels have the model's order of classes, and "
        f"that the checkpoint is the trained one. If {metric.reference:.3g} is what it scores here, lower min_metric.",
    )


def _subject(metric: Metric) -> str:
    return f'{metric.name} of "{metric.output}"' + (f" at {metric.size}" if metric.size else "")
