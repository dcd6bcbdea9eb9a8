"""Dimensions that are the sum of others in every sample, as a decoder's mask is of its cache and its new tokens.

Such a sum may be chance, so it binds only a model that is refused or wrong without it.
"""

import itertools
from collections.abc import Sequence

from paritygate.schemas.params import Size
from paritygate.schemas.ports import Port
from paritygate.schemas.probes import Domain


def sums_in(sizes: Sequence[Size], ports: Sequence[Port]) -> dict[str, list[str]]:
    """By dimension, the one or two of other inputs from whose sum it always differs by the same amount."""
    varying = [name for name in (sizes[0] if sizes else ()) if len({size[name] for size in sizes}) > 1]
    found: dict[str, list[str]] = {}
    for name in sorted(varying, key=lambda name: -sum(size[name] for size in sizes)):
        beside = {axis for port in ports if name in port.shape for axis in port.shape}
        others = [one for one in varying if one not in beside and one not in found]
        for terms in (terms for count in (1, 2) for terms in itertools.combinations(others, count)):
            is_a_term = any(name in own for own in found.values())
            rests = {size[name] - sum(size[term] for term in terms) for size in sizes}
            if len(rests) == 1 and len(sizes) > len(terms) + 1 and not is_a_term:
                found.setdefault(name, list(terms))
    return found


def along_sums(direction: Size, sums: dict[str, list[str]]) -> Size:
    """The direction, with each sum changing as its terms do."""
    moving = {name: sum(direction.get(term, 0) for term in terms) for name, terms in sums.items()}
    return {name: by for name, by in (direction | moving).items() if by}


def tied(domain: Domain) -> Domain:
    """The part of a domain in which its sums hold."""
    if domain.is_tied or not domain.sums:
        return domain
    spans = [span.model_copy(deep=True) for span in domain.spans if not domain.sums.keys() & span.direction]
    for span in spans:
        span.direction = along_sums(span.direction, domain.sums)
        for own in (own for own in domain.spans if own.direction.keys() & span.direction.keys() & domain.sums.keys()):
            if own.limit is not None:  # the terms share what their sum may grow by
                share = own.limit // len(domain.sums[next(iter(own.direction))]) // span.step * span.step
                span.limit, span.high = share if span.limit is None else min(share, span.limit), min(share, span.high)
    return domain.model_copy(update={"spans": spans, "is_tied": True})
