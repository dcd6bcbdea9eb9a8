"""A list after NMS has the right boxes and scores, but another selection or order of them."""

from collections.abc import Iterator, Sequence

import numpy as np

from paritygate.pipeline._support.arrays import rms, select
from paritygate.pipeline.diagnosis.case import Case
from paritygate.pipeline.diagnosis.evidence import Finding
from paritygate.pipeline.gate.limits import limits_of
from paritygate.pipeline.gate.lists import Lists, PairedRows
from paritygate.schemas.verdict import Cause

FIX = (
    "Give both sides the same score threshold, IoU threshold, most rows and sorting. To tell NMS from the layers "
    "before it, gate the model without its NMS."
)
FEWEST_ROWS = 3  # that show a setting, and not a coincidence


def test(case: Case) -> Iterator[Finding]:
    reference = case.reference
    if reference.problems(case.given, case.indices):
        return
    expected, labels = select(reference.outputs, case.indices), select(reference.labels, case.indices)
    for lists in (one for one in (reference.lists, *reference.padded_lists) if isinstance(one, Lists)):
        name = next(iter(lists.axes))
        if not lists.align(expected, case.given, labels, limits_of(case.limits, name))[1]:
            continue
        samples = [lists.pair(*sides) for sides in zip(expected, case.given, strict=True)]
        apart = np.concatenate([np.maximum(one.distances, one.moves / lists.cuts.unit) for one in samples])
        if not len(apart) or np.median(apart) <= case.scales.noise():
            lost, added = (sum(one.alone(side).sum() for one in samples) for side in (0, 1))
            seen = f"{len(apart)} rows agree with the reference's, {lost} are lost and {added} are added"
            how = _setting(samples, lists) if lost or added else "Only their order differs."
            message = f'In output "{name}", {seen}. {how}'
            yield Finding(Cause(kind="selection", message=message, fix=FIX))


def _setting(samples: Sequence[PairedRows], lists: Lists) -> str:
    """Names the setting that accounts for every row which only one side has, if there is one."""
    lowest = [min(one.sides[side].scores.min(initial=np.inf) for one in samples) for side in (0, 1)]
    longest = [max(len(one.sides[side]) for one in samples) for side in (0, 1)]
    overlap = [max(lists.cuts.rivals(one.sides[side]).max(initial=0) for one in samples) for side in (0, 1)]
    counts = [sum(one.alone(side).sum() for one in samples) for side in (0, 1)]
    side = int(np.argmax(counts))
    rows = [(one.sides[side], one.alone(side)) for one in samples]
    if counts[side] >= FEWEST_ROWS and np.isfinite(lowest).all():
        slack = rms(np.concatenate([one.moves for one in samples]))
        if all((own.scores[alone] < lowest[1 - side] + slack).all() for own, alone in rows) and lists.cuts.has_scores:
            return f"The score threshold differs: the lowest score goes from {lowest[0]:.3g} to {lowest[1]:.3g}."
        if all((np.flatnonzero(alone) >= longest[1 - side]).all() for _, alone in rows):
            return f"The limit on rows differs: the longest list goes from {longest[0]} to {longest[1]}."
        if all((lists.cuts.rivals(own)[alone].max(1, initial=0) > overlap[1 - side]).all() for own, alone in rows):
            return f"NMS's threshold differs: the largest IoU kept goes from {overlap[0]:.2f} to {overlap[1]:.2f}."
    return "No other threshold or limit on rows accounts for them all."
