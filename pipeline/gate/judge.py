"""The gate: a candidate's outputs against the reference's, check by check."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from paritygate.pipeline._support.arrays import Array, Arrays, rms, select
from paritygate.pipeline.gate.alignment import Alignment
from paritygate.pipeline.gate.checks import CHECKS
from paritygate.pipeline.gate.checks.agreement import Agreement
from paritygate.pipeline.gate.checks.base import Figure, Unchecked
from paritygate.pipeline.gate.decisions import decision_for
from paritygate.pipeline.gate.decisions.base import Decision, describe_values
from paritygate.pipeline.gate.limits import merged_limits
from paritygate.pipeline.gate.pair import Pair
from paritygate.pipeline.gate.reference import Reference
from paritygate.pipeline.gate.subject import Subject
from paritygate.pipeline.gate.texts import share_edited
from paritygate.schemas.limits import Limits
from paritygate.schemas.verdict import Check, OutputFigures, SampleFigures

WORST_SAMPLES_SHOWN = 3


def judge(
    reference: Reference, candidate: Sequence[Arrays], indices: Sequence[int], limits: Limits
) -> tuple[list[str], list[OutputFigures]]:
    """The faults of structure, and each output's figures if the two sides can be compared in spite of them.

    `candidate` holds the outputs for `indices`, which may be a part of the set; yardsticks come from all of it.
    """
    if problems := reference.problems(candidate, indices):
        return problems, []
    alignment = Alignment(reference, select(reference.outputs, indices), candidate, indices, limits)
    return alignment.problems, [_figures(subject, reference.size) for subject in alignment.subjects()]


def distance(reference: Reference, first: Sequence[Arrays], second: Sequence[Arrays]) -> float:
    """The error between any two sets of outputs, on the reference's yardsticks: that of the worst output."""
    subjects = _between(reference, first, second)
    return max(_overall(one, np.array([_error(one, pair) for pair in one.pairs])) for one in subjects)


def sample_errors(reference: Reference, candidate: Sequence[Arrays], indices: Sequence[int]) -> list[float]:
    """Each sample's error in its worst output, with no other check. A fault of structure makes it infinite."""
    comparable = [at for at, index in enumerate(indices) if not reference.problems([candidate[at]], [index])]
    errors, own = np.full(len(indices), np.inf), select(indices, comparable)
    if comparable:
        sides = select(reference.outputs, own), select(candidate, comparable)
        subjects = Alignment(reference, *sides, own, merged_limits("fp16")).subjects()
        errors[comparable] = np.max(
            [[_error(one, pair) if one.discrete else pair.sample_error for pair in one.pairs] for one in subjects],
            axis=0,
        )
    return errors.tolist()


def answers(reference: Reference, first: Arrays, second: Arrays) -> tuple[str, str]:
    """How the first output reads in two results for one sample."""
    subject = _between(reference, [first], [second])[0]
    return _answers(decision_for(subject), subject.pairs[0])


def changed_at_ties(reference: Reference, expected: Arrays, got: Arrays, limits: Limits) -> list[str]:
    """The outputs with a kind whose decisions differ between two results, and only where the first is near a tie."""
    if any(got[name].shape != array.shape for name, array in expected.items()):
        return []
    found = []
    for subject in Alignment(reference, [expected], [got], reference.indices[:1], limits).subjects():
        if subject.name in got and not subject.discrete and (decision := decision_for(subject)):
            choices = decision.choices(subject.pairs[0])
            found += [subject.name] if choices.changed.any() and not choices.lost.any() else []
    return found


def rounded(value: float) -> float:
    return float(f"{value:.4g}")


def _between(reference: Reference, first: Sequence[Arrays], second: Sequence[Arrays]) -> list[Subject]:
    return Alignment(reference, first, second, reference.indices[: len(first)], merged_limits("fp16")).subjects()


def _figures(subject: Subject, size: str | None) -> OutputFigures:
    decision, limits = decision_for(subject), subject.limits
    able = (check for check in CHECKS if len(subject.pairs) >= check.fewest_samples)
    held = (check for check in able if check.name in limits or check is Agreement)  # which says so if it has no limit
    checks = [check(subject, decision) for check in held if check.applies(subject, decision)]
    by_sample, forgiven = [], Counter[str]()
    for pair in subject.pairs:
        for check in checks:
            check.add(pair)
        error = _error(subject, pair)
        forgiven += pair.forgiven
        # As one-hot vectors, class numbers have the share that stay as their cosine. No limit is held to it.
        by_sample.append((error, error, 1 - error) if subject.discrete else (error, pair.sample_error, pair.cosine))
    errors, own_errors, cosines = np.transpose(by_sample)
    results = [(check, check.result()) for check in checks]
    agreement = next((check for check in checks if isinstance(check, Agreement)), None)
    exact = agreement.exact if agreement else None
    off = (own_errors > limits["max_error"]) | (cosines < limits["min_cosine"])
    worst = np.argsort(-own_errors, kind="stable")[:WORST_SAMPLES_SHOWN].tolist()
    return OutputFigures(
        name=subject.name,
        size=size,
        kind=subject.settings.kind,
        samples=len(by_sample),
        failed_samples=np.count_nonzero(errors if subject.discrete else off),
        worst_cosine=round(cosines.min(), 9),
        error=rounded(_overall(subject, errors)),
        exact_agreement=None if exact is None else rounded(exact),
        checks=[held_to(check.name, check.limit, one) for check, one in results if isinstance(one, Figure)],
        unchecked=[one.reason for _, one in results if isinstance(one, Unchecked)],
        forgiven=dict(forgiven + agreement.forgiven if agreement else forgiven),
        sample_errors=[rounded(error) for error in own_errors],
        worst_samples=[_sample(subject.pairs[at], cosines[at], own_errors[at], decision) for at in worst],
    )


def _error(subject: Subject, pair: Pair) -> float:
    """For class numbers and text, the share that changed."""
    if subject.is_text:
        return share_edited(pair.expected, pair.got)
    return pair.mean(pair.changed) if subject.discrete else pair.rms_error / subject.profile.yardstick


def _overall(subject: Subject, errors: Array) -> float:
    return float(errors.mean()) if subject.discrete else rms(errors)


def _sample(pair: Pair, cosine: float, error: float, decision: Decision | None) -> SampleFigures:
    expected, got = _answers(decision, pair)
    return SampleFigures(
        index=pair.index,
        label=pair.label,
        cosine=round(cosine, 9),
        error=rounded(error),
        reference_answer=expected,
        candidate_answer=got,
    )


def _answers(decision: Decision | None, pair: Pair) -> tuple[str, str]:
    with np.errstate(invalid="ignore"):
        return (
            decision.answers(pair)
            if decision
            else (describe_values(pair.originals[0]), describe_values(pair.originals[1]))
        )


def held_to(name: str, limit: float, figure: Figure) -> Check:
    at_least, value = name.startswith("min_"), float(figure.value)
    return Check(
        name=name,
        value=round(value, 9) if at_least else rounded(value),
        limit=limit,
        passed=value >= limit - 1e-12 if at_least else value <= limit,
        where=figure.where,
    )
