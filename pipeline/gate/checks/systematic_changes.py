"""Changes of class numbers or ids that follow a pattern, and so are no ties."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from paritygate.pipeline.gate.checks.base import Check, Figure
from paritygate.pipeline.gate.decisions.base import Decision
from paritygate.pipeline.gate.pair import Pair
from paritygate.pipeline.gate.statistics import CHANCE, SMALLEST_GROUP, recurring
from paritygate.pipeline.gate.subject import Subject
from paritygate.pipeline.gate.wording import class_name

OFTEN, FAR_MORE_OFTEN = 16, 10  # a place that changes this often, and this many times as often as the others


class SystematicChanges(Check):
    """The share of samples that have the worst pattern: a place, a class, or a fault in every sample. 0 with none."""

    name = "max_systematic_error"

    def __init__(self, subject: Subject, decision: Decision | None) -> None:
        super().__init__(subject, decision)
        self._by_place = np.zeros(self.profile.mean.size, np.int32)
        self._by_sample: list[int] = []
        self._present, self._lost = Counter[float](), Counter[float]()  # samples, by class

    @classmethod
    def applies(cls, subject: Subject, decision: Decision | None) -> bool:
        return subject.discrete and not subject.is_text

    def add(self, pair: Pair) -> None:
        assert self.decision
        changed = self.decision.changed_values(pair).ravel()
        self._by_place += changed
        self._by_sample.append(int(changed.sum()))
        compared = slice(None) if pair.compared is None else pair.compared.ravel()
        classes, members = np.unique(pair.expected.ravel()[compared], return_inverse=True)
        self._present.update(classes.tolist())
        self._lost.update(classes[np.bincount(members, changed[compared]) > np.bincount(members) / 2].tolist())

    def result(self) -> Figure:
        patterns = [*self._at_a_place(), *self._of_a_class(), *self._in_every_sample()]
        return max(patterns, default=Figure(0.0), key=lambda figure: figure.value)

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
