"""Phrases that several hypotheses share."""

from collections.abc import Iterable, Mapping

from paritygate.pipeline._support.arrays import rms
from paritygate.pipeline.diagnosis.case import Case

COLLAPSED_BELOW = 0.25


def describe_constants(mean: Iterable[float], norm: Iterable[float]) -> str:
    means, norms = ", ".join(f"{round(one, 3) + 0.0:g}" for one in mean), ", ".join(f"{one:.5g}" for one in norm)
    return f"mean [{means}], norm [{norms}]"


def keep_in_float(case: Case) -> str:
    """The first words of the fix for an int8 build. They name `tune` only for a target of the project."""
    if target := case.lab and case.lab.target:
        return f"Run `paritygate tune {target}`, which finds the layers to keep in float"
    return "Quantise again with the layers that lose most kept in float"


def fp32_arithmetic_fix(target: str, options: Mapping[str, object]) -> str:
    """The fix for a file that is correct in fp32 arithmetic. `options` are the runtime's options for that."""
    effect = f"precision: {options['precision']}" if "precision" in options else "its fp16 options off"
    return (
        f"Set `arithmetic: fp32` on targets.{target}. The file stays as small, and the runtime runs it with {effect}."
    )


def variation_kept(case: Case, name: str) -> float:
    """How much the output varies between samples for its size, as a share of what the reference's does."""
    expected, got = (rms(one - one.mean(0)) / (rms(one) or 1) for one in (case.expected[name], case.got[name]))
    return got / expected if expected else 1.0


def collapse(case: Case) -> str:
    """A sentence about an output that hardly varies between samples any more, or nothing."""
    for name in case.wrong_outputs:
        if name in case.comparable and (kept := variation_kept(case, name)) < COLLAPSED_BELOW:
            return f' Output "{name}" hardly tells inputs apart: it varies {kept:.1%} as much as the reference.'
    return ""
