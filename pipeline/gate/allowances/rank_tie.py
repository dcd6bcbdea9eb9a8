"""In a list of the k best ids, ties move entries by a place or two, and exchange the last ones for newcomers."""

import numpy as np

from paritygate.pipeline._support.arrays import Array
from paritygate.pipeline.gate.allowances.base import Allowance, ChangedIds
from paritygate.pipeline.runtime.texts import as_lines

MOST_PLACES = 2


def forgives(changes: ChangedIds) -> Array | None:
    if not changes.are_ranked:
        return None
    tied = []
    for ranks, new in zip(as_lines(changes.expected), as_lines(changes.got), strict=True):
        places = {entry: place for place, entry in enumerate(ranks.tolist())}
        moves = np.array([places.get(entry, len(ranks)) for entry in new.tolist()]) - np.arange(len(new))
        is_complete = np.isin(ranks[:-MOST_PLACES], new).all() and len(np.unique(new)) == len(new)
        tied.append((np.abs(moves) <= MOST_PLACES) & is_complete)
    return np.reshape(tied, changes.found.shape) & changes.may_tie


RULE = Allowance("rank_tie", "ids that moved by a place or two in a list of the k best", ChangedIds, forgives)
