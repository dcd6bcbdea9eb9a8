"""Class numbers, token ids and booleans, which are decisions already."""

from collections import Counter
from functools import cached_property

import numpy as np

from paritygate.pipeline._support.arrays import Array
from paritygate.pipeline.gate.allowances import forgive
from paritygate.pipeline.gate.allowances.base import ChangedIds
from paritygate.pipeline.gate.decisions.base import Choices, Decision
from paritygate.pipeline.gate.decisions.classes import describe_classes
from paritygate.pipeline.gate.decisions.lines import MAX_SHOWN, describe_line
from paritygate.pipeline.gate.pair import Pair
from paritygate.pipeline.gate.texts import changed_lines
from paritygate.pipeline.runtime.texts import as_lines

SHORTEST_RANKING = 5


class Equality(Decision):
    unit = "values"

    @cached_property
    def _survey(self) -> tuple[float, bool]:
        """The reference's background or NaN, and whether its lines are rankings."""
        votes, ranked = Counter[float](), self.settings.kind in ("tensor", "classes")
        for pair in self.subject.pairs:
            values = pair.expected if pair.compared is None else pair.expected[pair.compared]
            votes.update(dict(zip(*(one.tolist() for one in np.unique(values, return_counts=True)), strict=True)))
            lines = as_lines(pair.expected)
            ranked = ranked and lines.shape[1] >= SHORTEST_RANKING and bool(np.diff(np.sort(lines.astype(float))).all())
        common, count = max(votes.items(), key=lambda vote: vote[1], default=(0, 0))
        # A background or a padding would outvote every decision that matters.
        background = common if votes.total() / 2 < count < votes.total() else np.nan
        return background, ranked

    def changed_values(self, pair: Pair) -> Array:
        """With a blank, only those in lines whose decoded text has changed."""
        if self.settings.blank is None or self.subject.name in pair.sample.changed_ids:
            return pair.changed
        misread = changed_lines(as_lines(pair.expected), as_lines(pair.got), self.settings.blank)
        return (as_lines(pair.changed) & misread[:, None]).reshape(pair.expected.shape)

    def compare(self, pair: Pair) -> Choices:
        background, ranked = self._survey
        changed, counted = self.changed_values(pair), (pair.expected != background) | pair.changed
        if pair.compared is not None:
            counted &= pair.compared
        may_tie = np.array(True) if pair.leads is None else pair.leads <= self.margin
        changes = forgive(ChangedIds(changed, pair.expected, pair.got, may_tie, ranked, counted.sum(), self.margin))
        lost = changes.left[counted]
        return Choices(changed[counted], lost, np.zeros(len(lost), np.float32), changes.counts)

    def answer(self, sample: Array) -> str:
        names = self.subject.names
        if self.settings.kind == "sequence" or (sample.size <= MAX_SHOWN and not names):
            return describe_line(sample.ravel(), self.settings.blank, names)
        return describe_classes(sample, names)
