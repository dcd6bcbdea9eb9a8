"""Diagnosing a failed verdict. Whatever goes wrong in here, the verdict stays as the gate gave it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from importlib import import_module

import numpy as np

from paritygate.pipeline._support.arrays import Arrays, rms, select
from paritygate.pipeline.diagnosis import hypotheses
from paritygate.pipeline.diagnosis.case import Case
from paritygate.pipeline.diagnosis.evidence import Finding
from paritygate.pipeline.diagnosis.lab import Lab
from paritygate.pipeline.diagnosis.wording import collapse
from paritygate.pipeline.gate.reference import Reference
from paritygate.pipeline.gate.runs import judge_run
from paritygate.schemas.limits import Limits
from paritygate.schemas.verdict import Cause, Verdict


def diagnose(
    verdict: Verdict,
    references: Sequence[Reference],
    outputs: Sequence[Arrays],
    indices: Sequence[int],
    limits: Limits,
    precision: str,
    make_lab: Callable[[], Lab | None] = lambda: None,
) -> None:
    """Adds causes, layers and notes to a failed verdict. Without a lab, it can experiment only on the outputs."""
    with _noting_errors(verdict, "The diagnosis"), np.errstate(all="ignore"):
        lab = make_lab()
        with lab.resources if lab else nullcontext():
            for reference in references if len(outputs) == len(indices) else ():
                positions = reference.positions_in(indices)
                got, own = select(outputs, positions), [indices[position] for position in positions]
                if own and not judge_run([reference], got, own, limits).passed:
                    _explain(Case(reference, got, own, limits, precision, lab), verdict)
                    break
    if not verdict.causes:
        verdict.causes.append(Cause(kind="unknown", message="No hypothesis could be tested on these outputs."))


@contextmanager
def _noting_errors(verdict: Verdict, what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        verdict.notes.append(f"{what} broke off: {type(error).__name__}: {str(error).partition(chr(10))[0]}")


def _explain(case: Case, verdict: Verdict) -> None:
    for name in hypotheses.BEFORE_THE_MODEL:
        if found := _findings(case, [name], verdict):
            verdict.causes += [finding.cause for finding in found]
            return
    with _noting_errors(verdict, "The search through the layers"):
        case.layers = case.search_layers()
    verdict.layers = case.layers.figures
    verdict.notes += case.layers.notes
    partial: list[Finding] = []
    for names in hypotheses.ROUNDS:
        found = _findings(case, names, verdict)
        explained = {name for finding in found for name in finding.outputs or case.wrong_outputs}
        if explained >= set(case.wrong_outputs):
            break
        partial += found
    else:
        found = [] if partial else [Finding(_unknown(case))]
    causes: dict[tuple[str, frozenset[str] | None], Cause] = {}
    for finding in found + partial:
        causes.setdefault((finding.cause.kind, finding.outputs), _with_layer(finding, case))
    verdict.causes += causes.values()


def _findings(case: Case, names: list[str], verdict: Verdict) -> list[Finding]:
    found: list[Finding] = []
    for name in names:
        with _noting_errors(verdict, f"The test for {name}"):
            found += import_module(f"{hypotheses.__name__}.{name}").test(case)
    return sorted(found, key=lambda finding: finding.left)


def _with_layer(finding: Finding, case: Case) -> Cause:
    if finding.at_first_wrong_layer and (wrong := case.layers.first_wrong):
        return finding.cause.model_copy(update=wrong.figures.model_dump(include={"layer", "node", "module"}))
    return finding.cause


def _unknown(case: Case) -> Cause:
    count = sum(error > case.scales.noise() for error in case.errors)
    seen = f"{count} of {len(case.errors)} samples are beyond {case.precision}'s usual noise."
    if (name := case.wrong_outputs[0]) in case.comparable:
        error = case.got[name] - case.expected[name]
        steady = (rms(error.mean(0)) / (rms(error) or 1)) ** 2
        seen += f' {steady:.0%} of the error in "{name}" is the same on every sample.{collapse(case)}'
    fix = None if case.lab else "Outputs alone cannot show a fault in the input or a layer; `paritygate audit` can."
    return Cause(kind="unknown", message=f"No known cause reproduces the difference. {seen}", fix=fix)
