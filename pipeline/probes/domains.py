"""Sets of sizes: what one holds, the few sizes that test it, and how a contract states it."""

import itertools
import math
import random
from collections.abc import Iterable, Iterator, Sequence

from paritygate.pipeline.runtime.lengths import has_length
from paritygate.schemas.contract import Lengths
from paritygate.schemas.params import Size
from paritygate.schemas.probes import Domain, Span

NEAR = (1, 2, 3, 5, 12, -1, 21)  # in steps; they give odd lengths, and even ones that few powers of two divide
ALIGNED = 32  # runtimes have kernels of their own for lengths that this divides
MORE_PROBES = 24


def moved(base: Size, *moves: tuple[Span, int]) -> Size:
    """The size at those offsets of those spans."""
    return {name: length + sum(span.direction.get(name, 0) * by for span, by in moves) for name, length in base.items()}


def lead_of(span: Span) -> str:
    """The dimension that grows fastest along it."""
    return max(span.direction, key=span.direction.__getitem__)


def nearest(span: Span, offset: int) -> int:
    """The span's tried offset that is nearest to any other."""
    offset = min(max(offset, span.low), span.high)
    around = range(max(offset - span.step, span.low), min(offset + span.step, span.high) + 1)
    return min((one for one in around if one % span.step in span.remainders), key=lambda one: abs(one - offset))


def probe_sizes(domain: Domain, is_thorough: bool = False) -> list[Size]:
    """Odd sizes near the first sample's, the least, the greatest of each span, and those around its marks."""
    spans, seeded = domain.spans, random.Random(0)
    turns = range(len(NEAR))
    together = [[NEAR[(turn + at) % len(NEAR)] * one.step for at, one in enumerate(spans)] for turn in turns]
    together += [[one.low + one.step for one in spans], [one.low for one in spans]]
    together.append([-domain.base[lead_of(one)] % ALIGNED or ALIGNED for one in spans])
    for _ in range(MORE_PROBES * is_thorough):
        reaches = ((one, max(domain.base[lead_of(one)], ALIGNED, 2 * one.step)) for one in spans)
        together.append([seeded.randint(one.low, min(one.high, reach)) for one, reach in reaches])
    moves = [[(span, nearest(span, by)) for span, by in zip(spans, offsets, strict=True)] for offsets in together]
    for span in spans:
        offsets = [span.low, *span.remainders[1:4], *span.marks, span.high]
        moves += [[(span, nearest(span, by))] for by in offsets]
    return distinct(moved(domain.base, *one) for one in moves if spans)


def corners(domain: Domain, start: Domain) -> Iterator[Size]:
    """Each way to combine the ends that are nearer than in `start`. A limit on an area or a ratio shows only there."""
    ends = [
        [(span, by) for by, moves in [(span.low, span.low != was.low), (span.high, span.limit != was.limit)] if moves]
        for span, was in zip(domain.spans, start.spans, strict=True)
    ]
    return (moved(domain.base, *moves) for moves in itertools.product(*filter(None, ends)))


def distinct(sizes: Iterable[Size]) -> list[Size]:
    """Each once, and none with an empty axis."""
    return [dict(one) for one in dict.fromkeys(tuple(one.items()) for one in sizes if min(one.values(), default=1) > 0)]


def lengths_of(domain: Domain) -> dict[str, Lengths]:
    """Each dimension on its own. Where several must change together, PyTorch refuses the other combinations itself."""
    return {name: _lengths(name, length, domain.spans) for name, length in domain.base.items()}


def _lengths(name: str, base: int, spans: Sequence[Span]) -> Lengths:
    own = [(span.direction[name], span) for span in spans if name in span.direction]
    tried = [sorted([times * span.low, times * span.high]) for times, span in own]
    ends = [span.limit if times > 0 else span.low for times, span in own]
    most = None if None in ends else base + sum(times * (end or 0) for (times, _), end in zip(own, ends, strict=True))
    step, remainders = 1, [0]
    if [times for times, _ in own] == [1] and most != base + tried[0][0]:
        step, remainders = own[0][1].step, sorted((base + one) % own[0][1].step for one in own[0][1].remainders)
    least, largest = max(base + sum(low for low, _ in tried), 1), base + sum(high for _, high in tried)
    return Lengths(min=least, max=most, step=step, remainders=remainders, tried=largest)


def outside(domain: Domain, sizes: Iterable[Size]) -> list[Size]:
    """Those of the sizes that its spans leave out."""
    lengths = {name: one.model_dump() for name, one in lengths_of(domain).items()}
    return [size for size in sizes if not all(has_length(one, size[name]) for name, one in lengths.items())]


def breadth(domain: Domain) -> float:
    """A measure of how many sizes it holds, to choose between two."""
    return sum(math.log(members(span)) for span in domain.spans)


def members(span: Span) -> float:
    return (span.high - span.low) * len(span.remainders) / span.step + 1


def ended(domain: Domain, positions: Iterable[int]) -> Domain:
    """The domain with those spans limited to what was tried."""
    own = domain.model_copy(deep=True)
    for at in positions:
        own.spans[at].limit = own.spans[at].high
    return own


def unvaried(domain: Domain, sizes: Sequence[Size]) -> list[Size]:
    """One more size, if a dimension that is the same in all `sizes` may change. A converter must see it change."""
    spans = [one for one in domain.spans if any(len({size[name] for size in sizes}) == 1 for name in one.direction)]
    moves = [(one, nearest(one, max(domain.base[lead_of(one)], one.step)) or one.low) for one in spans]
    return [size] if (size := moved(domain.base, *moves)) != domain.base else []
