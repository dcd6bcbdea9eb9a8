"""Where the model's conditions on sizes change. Probes go to those places, and a span ends before one out of reach."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from paritygate.pipeline.model.python_reads import PythonRead
from paritygate.pipeline.probes.domains import lead_of, moved, nearest
from paritygate.schemas.params import Size
from paritygate.schemas.probes import Domain, Span

MOST_MARKS = 24  # for each span
INEXACT = 0.9  # of the way to a change that could only be estimated


@dataclass
class Conditions:
    """`domain` has marks and limits. A span along which a read cannot be foreseen must end at what was tried."""

    domain: Domain
    numbers: dict[int, list[PythonRead]] = field(default_factory=dict)  # by span: sizes that Python takes as numbers
    joint: list[PythonRead] = field(default_factory=list)  # conditions that may change only where several spans do
    beyond: list[PythonRead] = field(default_factory=list)  # conditions that have set a limit


def find_conditions(
    domain: Domain, reads: list[PythonRead], reads_at: Callable[[Size], list[PythonRead]]
) -> Conditions:
    """`reads` are those at the first sample's size. Their margins at a few more sizes show where each one changes."""
    found, changes = Conditions(domain.model_copy(deep=True)), defaultdict[PythonRead, dict[int, float]](dict)
    spans, known = found.domain.spans, {one.key for one in reads}
    reads = sorted((one for one in reads if not one.inputs), key=lambda one: one.is_periodic)

    def traced(*moves: tuple[Span, int]) -> dict[tuple[str, int], PythonRead]:
        return {one.key: one for one in reads_at(moved(domain.base, *moves))}

    for at, span in enumerate(spans if reads else ()):
        near, far = nearest(span, span.step) or nearest(span, -span.step), span.high or span.low
        others = {by: traced((span, by)) for by in sorted({near, far})}
        for read in reads:
            seen = {by: own[read.key] for by, own in others.items() if read.key in own}
            if read.margin is None and any(one.text != read.text for one in seen.values()):
                found.numbers.setdefault(at, []).append(read)
            zeros = _zeros(read, seen)
            within = [zero for zero in zeros.values() if span.low - 1 <= zero <= span.high + 1]
            span.marks += [mark for zero in within for mark in range(math.ceil(zero) - 1, math.floor(zero) + 2)]
            if zeros.get(far, 0) > 0 and not read.is_periodic:
                is_exact = math.isclose(zeros[far], zeros.get(near, 0)) or zeros[far] <= span.high
                changes[read][at] = zeros[far] * (1 if is_exact else INEXACT)
        span.marks = list(dict.fromkeys(nearest(span, mark) for mark in span.marks))[:MOST_MARKS]
        if len(spans) > 1:  # as the second half of `height > 900 and width > 900`
            found.joint += [one for one in others[far].values() if one.key not in known and _is_a_threshold(one)]
    if len(spans) > 1 and (still := [one for one in reads if _is_a_threshold(one) and one not in changes]):
        doubled = traced(*((span, nearest(span, domain.base[lead_of(span)])) for span in spans))
        # As `min(height, width) > 900`.
        found.joint += [one for one in still if _zeros(one, {1: doubled.get(one.key, one)}).get(1, 0) > 0]
    found.beyond = [read for read, zeros in changes.items() if _end_before(domain.base, spans, zeros)]
    return found


def _is_a_threshold(read: PythonRead) -> bool:
    return isinstance(read.value, bool) and read.margin is not None and not read.is_periodic


def _zeros(read: PythonRead, seen: Mapping[int, PythonRead]) -> dict[int, float]:
    """By each offset at which its margin differs, the offset at which a straight line through both margins is zero."""
    margins = {by: one.margin for by, one in seen.items() if one.margin is not None and one.margin != read.margin}
    return {} if (own := read.margin) is None else {by: by * own / (own - margin) for by, margin in margins.items()}


def _end_before(base: Size, spans: list[Span], zeros: dict[int, float]) -> bool:
    """Limits the spans if the change is out of reach. Several share the way, since it may depend on their product."""
    reaching = ((spans[at], zero) for at, zero in zeros.items() if spans[at].limit != spans[at].high)
    if not any(span.high + 1 < zero <= (span.limit or math.inf) for span, zero in reaching):
        return False
    for at, zero in zeros.items():
        span = spans[at]
        length = base[lead_of(span)] / span.direction[lead_of(span)]
        last = math.ceil(length * (1 + zero / length) ** (1 / len(zeros)) - length - 1e-6) - 1
        span.limit = last if span.limit is None else min(last, span.limit)
        span.high = nearest(span, span.limit - span.limit % span.step)
    return True
