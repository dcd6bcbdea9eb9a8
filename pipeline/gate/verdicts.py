"""Summing a gate's runs up in a verdict."""

from paritygate.schemas.verdict import Run, Verdict


def verdict_of(subject: str, precision: str, runs: list[Run]) -> Verdict:
    """Sums runs up. Those named as the first are the model's own, and give the headline figures."""
    own = [run for run in runs if run.name == runs[0].name]
    outputs, metric = [output for run in own for output in run.outputs], next(iter(own[-1].metrics), None)
    measured = [output for output in outputs if any(check.name == "max_error" for check in output.checks)]
    return Verdict(
        passed=all(run.passed for run in runs),
        subject=subject,
        precision=precision,
        worst_cosine=min((output.worst_cosine for output in measured), default=None),
        error=max((output.error for output in measured or outputs), default=None),
        metric=metric.candidate if metric else None,
        reference_metric=metric.reference if metric else None,
        ran_on=", ".join(dict.fromkeys(run.ran_on for run in runs)),
        runs=runs,
        warnings=[
            f'Output "{output.name}"{f" at {output.size}" if output.size else ""} {reason}'
            for output in runs[0].outputs
            for reason in output.unchecked
        ],
    )
