"""Two inputs of one shape are swapped."""

from collections.abc import Iterator
from functools import partial
from itertools import combinations

from paritygate.pipeline._support.arrays import Arrays
from paritygate.pipeline._support.errors import ParitygateError
from paritygate.pipeline.diagnosis.case import Case
from paritygate.pipeline.diagnosis.evidence import Finding
from paritygate.pipeline.diagnosis.rearranged import try_changes


def test(case: Case) -> Iterator[Finding]:
    for first, second in combinations([port.name for port in case.ports], 2):
        if case.inputs[0][first].shape != case.inputs[0][second].shape:
            continue
        swap = partial(_swapped, first=first, second=second)
        message = f'Inputs "{first}" and "{second}" are swapped.'
        fix = "Feed inputs by name; a tokenizer's order is not always that of forward()."
        try:
            yield from try_changes(case, [swap], "input_order", message, fix)
        except ParitygateError:  # token ids overrun a smaller table
            continue


def _swapped(sample: Arrays, first: str, second: str) -> Arrays:
    one, other = sample[first], sample[second]
    return sample | {first: other.astype(one.dtype), second: one.astype(other.dtype)}
