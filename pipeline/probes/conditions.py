"""Where the model's conditions on sizes change. Probes go to those places, and a span ends before one out of reach."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from paritygate.pipeline.model.python_reads import PythonRead
from paritygate.pipeline.probes.domains import lead_of, moved, nearest
from paritygate.schemas.params import Size
from paritygate.schemas.probes import Domain, Span

MOST_MARKS = 12  # for each span
INEXACT = 0.9  # of the way to a change that could only be estimated


@dataclass(frozen=True)
class Conditions:
    """`domain` has marks and limits. `numbers` are the sizes that Python takes as numbers, and so may freeze."""

    domain: Domain
    numbers: dict[int, list[PythonRead]]  # by the position of the span along which they change
    beyond: list[PythonRead]  # the conditions that have set a limit


def find_conditions(
    domain: Domain, reads: list[PythonRead], reads_at: Callable[[Size], list[PythonRead]]
) -> Conditions:
    """`reads` are those at the first sample's size. Their margins at two more sizes show where each one changes."""
    spans, of_sizes = [span.model_copy(deep=True) for span in domain.spans], [one for one in reads if not one.inputs]
    numbers, changes = dict[int, list[PythonRead]](), dict[PythonRead, dict[int, float]]()
    for at, span in enumerate(spans if of_sizes else ()):
        near, far = nearest(span, span.step) or nearest(span, -span.step), span.high or span.low
        others = {by: {one.key: one for one in reads_at(moved(domain.base, (span, by)))} for by in {near, far} - {0}}
        for read in of_sizes:
            seen = {by: own[read.key] for by, own in sorted(others.items()) if read.key in own}
            if read.margin is None:
                numbers.setdefault(at, []).extend([read] * any(one.text != read.text for one in seen.values()))
                continue
            margins = {by: one.margin for by, one in seen.items() if one.margin not in (None, read.margin)}
            zeros = {
                by: by * read.margin / (read.margin - margin) for by, margin in margins.items() if margin is not None
            }
            within = [zero for zero in zeros.values() if span.low - 1 <= zero <= span.high + 1]
            span.marks += [mark for zero in within for mark in range(math.ceil(zero) - 1, math.floor(zero) + 2)]
            if far in zeros and zeros[far] > 0 and not read.is_periodic:
                is_exact = math.isclose(zeros[far], zeros.get(near, 0))
                changes.setdefault(read, {})[at] = zeros[far] * (1 if is_exact or zeros[far] <= span.high else INEXACT)
        span.marks = list(dict.fromkeys(nearest(span, mark) for mark in span.marks))[:MOST_MARKS]
    beyond = [read for read, zeros in changes.items() if _end_before(domain.base, spans, zeros)]
    return Conditions(domain.model_copy(update={"spans": spans}), numbers, beyond)


def _end_before(base: Size, spans: list[Span], zeros: dict[int, float]) -> bool:
    """Limits the spans if the change is out of reach. Several share the way, since it may depend on their product."""
    if not any(
        spans[at].high + 1 < zero <= (spans[at].limit or math.inf) and spans[at].limit != spans[at].high
        for at, zero in zeros.items()
    ):
        return False
    for at, zero in zeros.items():
        span = spans[at]
        length = base[lead_of(span)] / span.direction[lead_of(span)]
        last = math.ceil(length * (1 + zero / length) ** (1 / len(zeros)) - length - 1e-6) - 1
        span.limit = last if span.limit is None else min(last, span.limit)
        span.high = nearest(span, span.limit - span.limit % span.step)
    return True
