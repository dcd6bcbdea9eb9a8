"""How one int8 build fared against the gate's limits."""

from dataclasses import dataclass, field

from paritygate.pipeline.gate.runs import limit_used, worst_error
from paritygate.schemas.verdict import Run

UNUSABLE = 1e6


@dataclass(frozen=True)
class Result:
    """One int8 build: its settings, its size, and how near it comes to the limits. A size of 0 means no build."""

    method: str
    keep_float: list[str]
    size: int = 0
    limit_use: float = UNUSABLE  # the largest share of any limit that is used, on the search's samples
    use_by_check: dict[tuple[str, str], float] = field(default_factory=dict)  # the same, by output and check
    use_with_ties: float = 0.0  # the share of the agreement limit that is used if near-ties count too
    gate: Run | None = None  # on the gate's own samples, where they were run


def use_by_check_of(run: Run) -> dict[tuple[str, str], float]:
    """The share of each limit that the run uses, by output and check."""
    return {(one.name, check.name): min(limit_used(check), UNUSABLE) for one in run.outputs for check in one.checks}


def use_with_ties_of(run: Run) -> float:
    """The share of the agreement limit that the run would use if near-ties counted too."""
    checks = [(one, check) for one in run.outputs for check in one.checks if check.name == "min_agreement"]
    return max(
        (limit_used(check.model_copy(update={"value": one.exact_agreement})) for one, check in checks), default=0
    )


def limit_use_of(run: Run) -> float:
    """The largest share of any limit that the run uses. Above 1 it fails."""
    checks = [check for output in run.outputs for check in output.checks]
    checks += [check for metric in run.metrics for check in metric.checks]
    return UNUSABLE if run.problems else min(max(map(limit_used, checks)), UNUSABLE)


def describe(result: Result) -> str:
    if not result.gate:
        return "no usable build"
    agreements = [one.exact_agreement for one in result.gate.outputs if one.exact_agreement is not None]
    decisions = f", {min(agreements):.1%} of decisions kept" if agreements else ""
    figures = f"{result.size / 1e6:.3g} MB, error {worst_error(result.gate):.3g}{decisions}"
    figures += "".join(f", {one.name} {one.candidate:.3g}" for one in result.gate.metrics if one.against != "reference")
    return f"{figures}: {'passes' if result.gate.passed else 'fails'}"
