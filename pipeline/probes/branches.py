"""Finding what tracing froze of the inputs' values, from the trace, whether or not any sample shows it.

A read is harmless if another value changes nothing or raises an error. It is harmless too if inputs that take the
other path come out right, as when the path that was traced is the general one.
"""

import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from paritygate.pipeline._support.arrays import Arrays
from paritygate.pipeline.model.python_reads import Effect, PythonRead
from paritygate.pipeline.probes.frozen import find_frozen, frozen_cause
from paritygate.schemas.verdict import Cause

if TYPE_CHECKING:
    from paritygate.pipeline.model.exporters.worker import Worker

_UNSEEN = ". No sample shows that the graph is right for any other."


@dataclass
class Branches:
    cause: Cause | None = None
    failing: Arrays | None = None  # an input that shows the fault
    pinned: set[str] = field(default_factory=set)  # the options whose one value is all that the graph takes


def check_branches(
    torch: "Worker",
    traced: Arrays,
    reads: list[PythonRead],
    samples: Iterable[tuple[str, Arrays]],
    probes: Sequence[tuple[str, Arrays]],
    is_right: Callable[[Arrays], bool | None],
    options: set[str],
) -> Branches:
    """`reads` are those of the traced input. `samples` and `probes` are labelled inputs that may take other paths.

    `options` are the inputs that are one number, the same in every sample.
    """
    by_outcome: dict[tuple[str, object], list[PythonRead]] = {}
    for one in (one for one in reads if one.inputs):
        by_outcome.setdefault((one.line, isinstance(one.value, bool) and one.value), []).append(one)
    found, suspects = Branches(), list[tuple[list[PythonRead], Effect]]()
    for alike in by_outcome.values():
        if not (effect := torch.effect_of(traced, alike[0])):
            continue
        if (inputs := frozenset().union(*(one.inputs for one in alike))) <= options:
            found.pinned |= inputs
        else:
            suspects.append((alike, effect))
    suspects.sort(key=lambda one: not one[1].weights)  # those that leave weights out are the likeliest
    cleared: set[int] = set()
    for label, other in itertools.chain(samples, probes) if suspects else ():
        theirs = {one.key: one for one in torch.python_reads(other)}
        for at, (alike, _) in enumerate(suspects):
            if not (read := next((one for one in alike if theirs.get(one.key, one).text != one.text), None)):
                continue
            if (right := is_right(other)) is False:
                if own := torch.effect_of(traced, read, [theirs[read.key].value]):
                    evidence = f", where {label} needs {theirs[read.key].text}."
                    return Branches(frozen_cause(read, own, evidence), other)
            elif right and at not in cleared and not _is_blank(other, traced):
                cleared.update([at] if torch.effect_of(traced, read, [theirs[read.key].value]) else ())
    if left := [one for at, one in enumerate(suspects) if at not in cleared]:
        found.cause = frozen_cause(left[0][0][0], left[0][1], _UNSEEN)
        return found
    # The values that were forced may have missed one that matters.
    for label, other in probes:
        if is_right(other) is False and (cause := find_frozen(torch, traced, other, label, reads)):
            return Branches(cause, other)
    return found


def _is_blank(inputs: Arrays, usual: Arrays) -> bool:
    """Two paths often agree on zeros, so those can show a fault but not its absence."""
    return any(not one.any() and usual[name].any() for name, one in inputs.items() if one.dtype.kind in "fu")
