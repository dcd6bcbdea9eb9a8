"""The comparison of two releases, for a terminal and for a pull request."""

import math
from pathlib import Path

from paritygate.pipeline._support.templates import Templates
from paritygate.pipeline._support.text import byte_size, number, quantity, score
from paritygate.schemas.difference import Agreement, Figure, ReleaseDifference

_TEMPLATES = Templates(Path(__file__).with_name("templates"))


def describe_difference(result: ReleaseDifference, as_markdown: bool = False) -> str:
    regressions = sum(bool(one.limit) for figures in result.targets.values() for one in figures)
    breaks = sum(change.breaking for change in result.changes)
    counts = (
        (regressions, "figure is worse", "figures are worse"),
        (
            sum(not one.passed for own in result.answers.values() for one in own),
            "output answers otherwise",
            "outputs answer otherwise",
        ),
        (breaks, "change would break an application", "changes would break an application"),
    )
    summary = ", and ".join(f"{count} {one if count == 1 else many}" for count, one, many in counts if count)
    template = "difference.md.j2" if as_markdown else "difference.txt.j2"
    fixes = list(dict.fromkeys(cause.fix for cause in result.causes))
    values = {"result": result, "summary": summary or "no worse than before", "fixes": fixes, "shown": _shown}
    names = dict.fromkeys([*result.targets, *result.answers])
    return _TEMPLATES.render(template, **values, names=names, agreed=_agreed).rstrip()


def _agreed(one: Agreement) -> str:
    if one.output is None:
        return "the same outputs, from the same files"
    at, error = f" at {one.size}" if one.size else "", "NaN" if one.error is None else f"error {number(one.error)}"
    percent = math.floor(round(1000 * one.agreement, 6)) / 10  # so that 100% means all
    return f'"{one.output}"{at}: {percent:g}% agreement on {one.inputs}, {error}'


def _shown(figure: Figure, value: float | None) -> str:
    if value is None:
        return "-"
    forms = {"bytes": byte_size, "ms": "{:.3g} ms".format, "score": score, "count": quantity, "": number}
    return forms[figure.unit](value)
