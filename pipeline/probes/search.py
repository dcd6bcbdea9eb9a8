"""Searching for the sizes at which a test holds: first those that the reference takes, then those that are right."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence

from paritygate.pipeline.probes.domains import corners, lead_of, members, moved, nearest, outside, probe_sizes
from paritygate.pipeline.probes.sums import along_sums
from paritygate.schemas.params import Size
from paritygate.schemas.probes import Domain, Span

Test = Callable[[Size], bool]
FARTHEST = 4093  # a length at which the search ends, unless a sample is over half as long
WIDE = 32  # a span with so many sizes in a row has no larger step to be found
LARGEST_STEP = 256
MOST_TIED, MOST_DIRECTIONS = 4, 16  # the dimensions that are tried in every combination, and all such directions
_FIRST_STEPS = (1, 2, 3, 4, 5, 7, 12, 21)


def explore(
    base: Size, gated: Sequence[Size], takes: Test, is_costly: Test, sums: dict[str, list[str]] | None = None
) -> Domain:
    """The sizes that the reference `takes`. Past twice the samples' sizes, the first that `is_costly` ends a span."""
    domain, singles = Domain(base=base, sums=sums or {}), [{name: 1} for name in base]
    _add_spans(domain, singles, gated, takes, is_costly)
    if sums and (len(domain.spans) < len(base) or outside(domain, gated)):
        domain.spans, domain.is_tied = [], True
        directions = [along_sums({name: 1}, sums) for name in base if name not in sums]
        _add_spans(domain, directions, gated, takes, is_costly)
    else:
        _add_spans(domain, itertools.islice(_together(base, gated), MOST_DIRECTIONS), gated, takes, is_costly)
    return domain


def _add_spans(domain: Domain, directions: Iterable[Size], gated: Sequence[Size], takes: Test, is_costly: Test) -> None:
    base = domain.base
    for direction in directions:
        free = {name for span in domain.spans for name in span.direction}
        if len(direction) > 1 and free.issuperset(direction) and not outside(domain, gated):
            continue
        lead = lead_of(Span(direction=direction))
        enough = 2 * max(size[lead] for size in [base, *gated]) + 1
        high = -((base[lead] - max(FARTHEST, enough)) // direction[lead])
        low = max(-((base[name] - 1) // times) for name, times in direction.items() if times > 0)
        ends = [(base[name] - 1) // -times for name, times in direction.items() if times < 0]
        whole = Span(direction=direction, low=low, high=min([high, *ends]), limit=min(ends, default=None))
        span = _fit(base, whole, takes, lambda size, at=lead, least=enough: size[at] >= least and is_costly(size))  # type: ignore[misc]
        domain.spans += [span] * (span.low < span.high)


def _together(base: Size, gated: Sequence[Size]) -> Iterator[Size]:
    """Several dimensions by the same amount, and then as they differ between samples."""
    counts = range(2, len(base) + 1) if len(base) <= MOST_TIED else [len(base)]
    found = [dict.fromkeys(names, 1) for count in counts for names in itertools.combinations(base, count)]
    yield from found
    for size in gated:
        if apart := {name: size[name] - length for name, length in base.items() if size[name] != length}:
            unit = math.gcd(*apart.values()) * (1 if max(apart.values()) > 0 else -1)
            if (direction := {name: by // unit for name, by in apart.items()}) not in found and len(apart) > 1:
                found.append(direction)
                yield direction


def narrow(start: Domain, holds: Test, is_thorough: bool = False) -> Domain:
    """`start` if the test holds on its probes. Otherwise the widest part of it that is found to pass many more."""
    if all(map(holds, probe_sizes(start, is_thorough))):
        return start
    domain = start.model_copy(update={"spans": [_fit(start.base, span, holds) for span in start.spans]})
    return proved(domain, start, holds)


def proved(domain: Domain, start: Domain, holds: Test) -> Domain:
    """The domain, shrunk until the test holds on all spans together. Each was cut from `start` on its own."""
    largest = max(math.prod(size.values()) for size in probe_sizes(start))
    for share in (1, 0.5, 0.25):
        pairs = zip(domain.spans, start.spans, strict=True)
        smaller = domain.model_copy(update={"spans": [_shrunk(start.base, one, was, share) for one, was in pairs]})
        ends = list(corners(smaller, start))
        is_affordable = all(math.prod(size.values()) <= 4 * largest for size in ends)
        if is_affordable and all(map(holds, [*probe_sizes(smaller, is_thorough=True), *ends])):
            return smaller
    return only_gated(start)


def only_gated(domain: Domain) -> Domain:
    return domain.model_copy(update={"spans": [Span(direction=span.direction) for span in domain.spans]})


def _shrunk(base: Size, span: Span, was: Span, share: float) -> Span:
    """With each end that has moved taken that share of the way from the first sample, on a log scale."""
    length, times = base[lead_of(span)], span.direction[lead_of(span)]
    low, high = (int(length * ((1 + by * times / length) ** share - 1) / times) for by in (span.low, span.high))
    changes = {"low": nearest(span, low)} if share < 1 and span.low != was.low else {}
    changes |= dict.fromkeys(["high", "limit"], nearest(span, high)) if share < 1 and span.limit != was.limit else {}
    return span.model_copy(update=changes)


def _fit(base: Size, within: Span, test: Test, is_last: Test = lambda _: False) -> Span:
    """The widest part of a span on which the test holds, with all other spans at the first sample's size."""

    def holds(offset: int) -> bool:
        return offset % within.step in within.remainders and test(moved(base, (within, offset)))

    length, best = base[lead_of(within)], Span(direction=within.direction)
    is_regular, failing = len(within.remainders) == 1, None
    for step in range(within.step, LARGEST_STEP + 1, within.step):
        if step > max(within.step, 8) and length % step and step & (step - 1):
            continue
        if failing and any(holds(one) for one in (failing + step, failing + 3 * step) if one <= within.high):
            continue  # what went wrong does not repeat with this step
        upward = _ladder(length, within.high, step, within.marks)
        high, is_whole = _reach(upward, step, holds, lambda by: is_last(moved(base, (within, by))))
        low = _reach(_ladder(length, within.low, step, within.marks), step, holds)[0]
        ends = {"low": low, "high": high, "limit": within.limit if is_whole and (high or not within.high) else high}
        span = within.model_copy(update=ends | {"step": step, "remainders": [0]})
        failing = failing or high + step
        best = span if members(span) > members(best) or (span.limit is None and high) else best
        if (is_whole and high) or members(span) >= WIDE:
            break
    if members(best) > 1 and (best.step > within.step or not is_regular):
        best.remainders += [one for one in range(1, best.step) if all(map(holds, _with_remainder(best, one)))]
    if len(best.remainders) == best.step > 1:  # the smaller steps failed for some other reason
        best.remainders = [0]
    return best


def _ladder(length: int, end: int, step: int, marks: Sequence[int]) -> list[int]:
    """Offsets from zero to `end`: a few near ones, the marks, and then ones that about double or halve the length."""
    sign, last, rung = (1 if end > 0 else -1), abs(end) // step, 2 * length + 1
    counts = {*_FIRST_STEPS, last, *((sign * mark + step * more) // step for mark in marks for more in (0, 1))}
    if sign < 0:
        counts |= {last // 2, last - 2, last - 1}
    while rung - length < end:
        counts.add(-((length - rung) // step))
        rung = 2 * rung + 1
    return [sign * count * step for count in sorted(counts) if 0 < count <= last]


def _reach(
    ladder: list[int], step: int, holds: Callable[[int], bool], is_last: Callable[[int], bool] = lambda _: False
) -> tuple[int, bool]:
    """The farthest offset up to which the test holds, and whether it never failed."""
    good = 0
    for offset in ladder:
        if not holds(bad := offset):
            while abs(bad - good) > step:
                middle = (good + bad) // step // 2 * step
                good, bad = (middle, bad) if holds(middle) else (good, middle)
            return good, False
        if is_last(good := offset):
            break
    return good, True


def _with_remainder(span: Span, remainder: int) -> list[int]:
    """A few such offsets, the smallest and cheapest first."""
    own = range(span.low + remainder, span.high, span.step)
    return [*own[:3], *own[4:9:4], *(one for one in own if 0 < one < span.step)]
