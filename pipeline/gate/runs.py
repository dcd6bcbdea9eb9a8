"""Judging a whole pass over the samples, at every size."""

import math
from collections.abc import Mapping, Sequence

from paritygate.pipeline._support.arrays import Arrays, select
from paritygate.pipeline.gate.judge import judge, sample_errors
from paritygate.pipeline.gate.reference import Reference
from paritygate.schemas.limits import Limits
from paritygate.schemas.verdict import Check, Run


def judge_run(
    references: Sequence[Reference],
    candidate: Sequence[Arrays],
    indices: Sequence[int],
    limits: Limits,
    *,
    name: str = "model",
    ran_on: str = "cpu",
    options: Mapping[str, str | int | bool] | None = None,
) -> Run:
    """Judges a candidate's outputs for the samples `indices`, each against the reference of its size."""
    run = Run(name=name, passed=False, ran_on=ran_on, options=dict(options or {}))
    if len(candidate) != len(indices):
        run.problems = references[0].problems(candidate, indices)
        return run
    for reference in references:
        if positions := reference.positions_in(indices):
            problems, outputs = judge(reference, select(candidate, positions), select(indices, positions), limits)
            run.problems += [f"{problem} at {reference.size}" if reference.size else problem for problem in problems]
            run.outputs += outputs
    checks = [check for output in run.outputs for check in output.checks]
    run.passed = bool(checks) and not run.problems and all(check.passed for check in checks)
    return run


def has_wrong_outputs(run: Run) -> bool:
    """Whether it has a problem or a failed check of an output. Its metrics do not count."""
    return bool(run.problems) or not all(check.passed for output in run.outputs for check in output.checks)


def joined_run(runs: Sequence[Run]) -> Run:
    """One run from those of several sizes."""
    lists = {key: [one for run in runs for one in getattr(run, key)] for key in ("problems", "outputs", "timelines")}
    return runs[0].model_copy(update={**lists, "passed": all(run.passed for run in runs)})


def errors_by_sample(
    references: Sequence[Reference], candidate: Sequence[Arrays], indices: Sequence[int]
) -> dict[int, float]:
    """By index, each sample's error at whatever size it has."""
    errors: dict[int, float] = {}
    for reference in references:
        positions = reference.positions_in(indices)
        own = select(indices, positions)
        errors.update(zip(own, sample_errors(reference, select(candidate, positions), own), strict=True))
    return errors


def worst_error(run: Run) -> float:
    """The error of the run's worst output, or infinity if it has a fault of structure."""
    return float("inf") if run.problems else max(output.error for output in run.outputs)


def limit_used(check: Check) -> float:
    """The share of its limit that a check uses: 0 for a perfect figure, and 1 at the limit."""
    value, limit = (1 - check.value, 1 - check.limit) if check.name.startswith("min_") else (check.value, check.limit)
    return max(value, 0) / limit if limit else 0.0 if check.passed else math.inf
