"""Summing a gate's runs up in a verdict."""

from paritygate.schemas.verdict import Run, Verdict


def sum_up(verdict: Verdict) -> Verdict:
    """Fills in the fields that follow from its runs, causes and parts. The first run is the model's own."""
    runs, parts = verdict.runs, verdict.parts.values()
    verdict.passed = (
        bool(runs) and not verdict.causes and all(run.passed for run in runs) and all(one.passed for one in parts)
    )
    verdict.ran_on = ", ".join(dict.fromkeys(run.ran_on for run in runs)) or None
    unchecked = [
        f'Output "{output.name}"{f" at {output.size}" if output.size else ""} {reason}'
        for output in (runs[0].outputs if runs else ())
        for reason in output.unchecked
    ]
    verdict.warnings = list(dict.fromkeys(unchecked + verdict.warnings))
    set_headline(verdict)
    return verdict


def verdict_of(subject: str, precision: str, runs: list[Run]) -> Verdict:
    return sum_up(Verdict(passed=False, subject=subject, precision=precision, runs=runs))


def set_headline(verdict: Verdict) -> None:
    """Sets the verdict's cosine, error and metric to the worst of any place where the model ran."""
    outputs = [(run, output) for run in verdict.model_runs for output in run.outputs]
    measured = [(run, one) for run, one in outputs if any(check.name == "max_error" for check in one.checks)]
    verdict.worst_cosine = min((output.worst_cosine for _, output in measured), default=None)
    if outputs:
        run, output = max(measured or outputs, key=lambda pair: pair[1].error)
        verdict.error, verdict.error_on = output.error, run.place
    if metric := next(iter(verdict.metrics), None):
        verdict.metric, verdict.reference_metric = metric.candidate, metric.reference
