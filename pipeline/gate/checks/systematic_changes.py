"""Changes of class numbers or ids that follow a pattern, and so are no ties."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from paritygate.pipeline.gate.checks.base import Check, Figure
from paritygate.pipeline.gate.decisions.base import Decision
from paritygate.pipeline.gate.pair import Pair
from paritygate.pipeline.gate.statistics import CHANCE, SMALLEST_GROUP, recurring
from paritygate.pipeline.gate.subject import Subject
from paritygate.pipeline.runtime.classes import class_name

OFTEN, FAR_MORE_OFTEN = 16, 10  # a place that changes this often, and this many times as often as the others
# Noise flips about as many values as lead by less than 0.4 of its size, and its tail reaches ten times that size.
BEYOND_THE_FLIPPED, SPARE_FLIPS = 25, 3
FLIPPED_PER_ERROR = 2  # times `max_error`: the largest lead that scores within the limits could overturn
_LEADS = np.append(0, np.geomspace(1e-6, 10, 71))  # the edges by which they are counted


class SystematicChanges(Check):
    """The share of samples that have the worst pattern: a place, a class, every sample, or far from a tie."""

    name = "max_systematic_error"

    def __init__(self, subject: Subject, decision: Decision | None) -> None:
        super().__init__(subject, decision)
        self._by_place = np.zeros(self.profile.mean.size, np.int32)
        self._by_sample: list[int] = []
        self._present, self._lost = Counter[float](), Counter[float]()  # samples, by class
        self._by_lead = np.zeros(len(_LEADS), np.int64)  # all values, where the scores behind them are known
        self._overturned: list[tuple[float, str]] = []  # by sample, the largest lead of a changed value

    @classmethod
    def applies(cls, subject: Subject, decision: Decision | None) -> bool:
        return subject.discrete and not subject.is_text

    def add(self, pair: Pair) -> None:
        assert self.decision
        changed = self.decision.changed_values(pair).ravel()
        self._by_place += changed
        self._by_sample.append(int(changed.sum()))
        compared = slice(None) if pair.compared is None else pair.compared.ravel()
        if pair.leads is not None:
            leads = pair.leads.ravel()
            self._by_lead[1:] += np.histogram(leads[compared], _LEADS)[0]
            self._overturned.append((float(leads[changed].max(initial=0)), pair.label))
        classes, members = np.unique(pair.expected.ravel()[compared], return_inverse=True)
        self._present.update(classes.tolist())
        self._lost.update(classes[np.bincount(members, changed[compared]) > np.bincount(members) / 2].tolist())

    def result(self) -> Figure:
        patterns = [*self._at_a_place(), *self._of_a_class(), *self._in_every_sample(), *self._far_from_a_tie()]
        return max(patterns, default=Figure(0.0), key=lambda figure: figure.value)

    def _far_from_a_tie(self) -> Iterator[Figure]:
        """Noise that could overturn such a lead would be past the limits, or would have flipped many closer ones."""
        limits, flips = self.subject.limits, sum(self._by_sample) + SPARE_FLIPS
        flipped = _LEADS[min(int(np.searchsorted(self._by_lead.cumsum(), flips)), len(_LEADS) - 1)]
        reach = max(limits["tie_margin"], min(FLIPPED_PER_ERROR * limits["max_error"], BEYOND_THE_FLIPPED * flipped))
        if wrong := [one for one in self._overturned if one[0] > reach]:
            said = f"{len(wrong)} of {len(self._by_sample)} samples change where the reference is far from a tie"
            yield Figure(len(wrong) / len(self._by_sample), f"{said}, furthest in {max(wrong)[1]}")

    def _at_a_place(self) -> Iterator[Figure]:
        counts, samples = self._by_place, len(self._by_sample)
        worst, others = counts.max(), counts[(counts > 0) & (counts < counts.max() / 2)]
        usual = np.quantile(others, 0.9) if len(others) else 0
        stands_alone = counts.size > 1 and worst >= max(OFTEN, FAR_MORE_OFTEN * usual) and np.median(counts) <= usual
        if stands_alone or recurring(counts, samples).any():
            index = [int(one) for one in np.unravel_index(counts.argmax(), self.profile.mean.shape)]
            yield Figure(max(worst / samples, 0.5), f"element {index} changes in {worst} of {samples} samples")

    def _of_a_class(self) -> Iterator[Figure]:
        classes, present = list(self._present), np.array(list(self._present.values()))
        lost = np.array([self._lost[one] for one in classes])
        if len(found := np.flatnonzero(recurring(lost, present, usual=True))):
            at = found[lost[found].argmax()]
            name = class_name(self.subject.names, classes[at])
            said = f"{name} is lost in {lost[at]} of the {present[at]} samples that have it"
            yield Figure(lost[at] / present[at], said)

    def _in_every_sample(self) -> Iterator[Figure]:
        """Ties fall on samples at random, and spare some. A line that is mostly wrong is wrong whatever the cause."""
        counts = np.array(self._by_sample)
        affected = np.count_nonzero(counts)
        if affected >= SMALLEST_GROUP and affected > len(counts) / 2 and self._by_place.size > 1:
            from scipy.special import chdtr

            too_even = chdtr(len(counts) - 1, len(counts) * counts.var() / counts.mean()) < CHANCE / 10
            if too_even or self.subject.settings.kind == "sequence":
                yield Figure(affected / len(counts), f"{affected} of {len(counts)} samples have a change")
