"""Class numbers, token ids and booleans, which are decisions already.

They do not show which of them were near a tie, so a sample may change in a share `tie_margin` of them. In a build the
scores behind them may be known, and then only those near a tie may change. Changes that follow a pattern are left to
`max_systematic_error`, which forgives none.
"""

from collections import Counter
from functools import cached_property

import numpy as np

from paritygate.pipeline._support.arrays import Array
from paritygate.pipeline.gate.decisions.base import Choices, Decision
from paritygate.pipeline.gate.decisions.classes import describe_classes
from paritygate.pipeline.gate.decisions.lines import MAX_SHOWN, as_lines, changed_lines, describe_line
from paritygate.pipeline.gate.pair import Pair

SHORTEST_RANKING = 5
RANK_TIE = 2


class Equality(Decision):
    unit = "values"

    @cached_property
    def _survey(self) -> tuple[float, float, bool]:
        """The reference's background or NaN, a mean sample's other values, and whether its lines are rankings."""
        votes, ranked = Counter[float](), self.settings.kind in ("tensor", "classes")
        for pair in self.subject.pairs:
            values = pair.expected if pair.compared is None else pair.expected[pair.compared]
            votes.update(dict(zip(*(one.tolist() for one in np.unique(values, return_counts=True)), strict=True)))
            lines = as_lines(pair.expected)
            ranked = ranked and lines.shape[1] >= SHORTEST_RANKING and bool(np.diff(np.sort(lines.astype(float))).all())
        common, count = max(votes.items(), key=lambda vote: vote[1], default=(0, 0))
        # A background or a padding would outvote every decision that matters.
        background = common if votes.total() / 2 < count < votes.total() else np.nan
        return background, (votes.total() - votes[background]) / len(self.subject.pairs), ranked

    def changed_values(self, pair: Pair) -> Array:
        changed = as_lines(pair.expected != pair.got)
        if self.settings.blank is not None:
            changed &= changed_lines(as_lines(pair.expected), as_lines(pair.got), self.settings.blank)[:, None]
        return changed.reshape(pair.expected.shape)

    def compare(self, pair: Pair) -> Choices:
        background, usual_count, ranked = self._survey
        changed, counted = self.changed_values(pair), (pair.expected != background) | (pair.got != background)
        if pair.compared is not None:
            counted &= pair.compared
        tied = _rank_ties(pair.expected, pair.got) if ranked else np.zeros_like(changed)
        # However small its foreground, a large sample may have a tie or two.
        allowed = max(self.margin * max(int(counted.sum()), usual_count), min(self.margin * changed.size, 2))
        tied |= np.count_nonzero(changed & ~tied) <= allowed
        if pair.leads is not None:
            tied &= pair.leads <= self.margin
        return Choices.among(counted, changed, tied, np.zeros(changed.shape, np.float32))

    def answer(self, sample: Array) -> str:
        names = self.subject.names
        if self.settings.kind == "sequence" or (sample.size <= MAX_SHOWN and not names):
            return describe_line(sample.ravel(), self.settings.blank, names)
        return describe_classes(sample, names)


def _rank_ties(expected: Array, got: Array) -> Array:
    """In a list of the k best, ties move entries by a place or two, and exchange the last ones for newcomers."""
    tied = []
    for ranks, new in zip(as_lines(expected), as_lines(got), strict=True):
        places = {entry: place for place, entry in enumerate(ranks.tolist())}
        moves = np.array([places.get(entry, len(ranks)) for entry in new.tolist()]) - np.arange(len(new))
        is_whole = np.isin(ranks[:-RANK_TIE], new).all() and len(np.unique(new)) == len(new)
        tied.append((np.abs(moves) <= RANK_TIE) & is_whole)
    return np.reshape(tied, expected.shape)
