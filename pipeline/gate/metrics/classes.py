"""Top-1 and top-5 for one class in each decision, and F1 for any number of labels."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from paritygate.pipeline._support.arrays import Array, Arrays
from paritygate.pipeline._support.errors import UserError, some
from paritygate.pipeline.gate.axes import class_axis
from paritygate.pipeline.gate.decisions.classes import describe_classes
from paritygate.pipeline.gate.decisions.labels import threshold_of
from paritygate.pipeline.gate.metrics.base import Scores, Task, Unit, share, summed
from paritygate.pipeline.gate.metrics.naming import ClassNumbers
from paritygate.pipeline.runtime.classes import TOP, best_classes, class_name, labels_on
from paritygate.schemas.records import Label
from paritygate.schemas.verdict import Answer


class TopClass(Task):
    """An answer is each decision's best classes, with their scores."""

    def prepare(self) -> Sequence[str]:
        shape = self.profile.mean.shape
        axis = class_axis(self.name, self.settings, shape)
        is_one_hot = shape[axis] > 1 and self.profile.probabilities and np.allclose(self.profile.mean.sum(axis), 1)
        self.discrete &= not is_one_hot
        self._count = None if self.discrete else max(shape[axis], 2)
        self._is_many = not self.discrete and self.profile.mean.size > shape[0] * shape[axis]
        self.read_scores_by(axis, threshold=threshold_of(self.settings, self.profile) if shape[axis] == 1 else None)
        found = [word for value in self.truth.found for word in self._words(value)]
        self.numbers = ClassNumbers(self.name, self.settings, self.truth.names, found, self._count)
        return self.numbers.names

    def _words(self, value: str) -> list[str]:
        return value.split() if self._is_many else [value]

    def answer(self, outputs: Arrays, unit: Unit) -> tuple[Array, Array | None]:
        best, scores = best_classes(outputs[self.name], self.decoding)
        return best, None if self.discrete else scores

    def as_truth(self, answer: tuple[Array, Array | None]) -> Array:
        return answer[0][:, 0]

    def labelled(self, label: Label, unit: Unit) -> Array:
        return np.array([self.numbers.of(word) for value in label.values for word in self._words(value)])

    def tally(self, answer: tuple[Array, Array | None], truth: Array, unit: Unit) -> Counter[str]:
        best = answer[0].T if self.discrete and len(truth) == 1 else answer[0]  # the model's own top-k
        if len(truth) != len(best):
            raise self.misfit(unit, f"has {len(truth)} classes, where the model gives {len(best)}. Give one for each.")
        hits = (best == truth[:, None])[truth >= 0]
        return Counter(all=len(hits), first=int(hits[:, 0].sum()), among=int(hits[:, :TOP].any(1).sum()))

    def scores(self, tallies: Sequence[Counter[str]]) -> Scores:
        total = summed(tallies)
        top_five = {"top-5": share(total["among"], total["all"])} if (self._count or 0) > TOP else {}
        return {"top-1": share(total["first"], total["all"])} | top_five

    def shown(self, answer: tuple[Array, Array | None], unit: Unit) -> Answer:
        best, scores = answer
        if scores is None or len(best) > 1:
            return self.shown_truth(best[:, 0], unit)
        two = zip(best[0, :2], scores[0], strict=False)
        return Answer(text=", ".join(f"{class_name(self.names, one)} ({score:.3g})" for one, score in two))

    def shown_truth(self, truth: Array, unit: Unit) -> Answer:
        return Answer(text=describe_classes(truth, self.names) if len(truth) > 1 else class_name(self.names, truth[0]))


class F1(Task):
    """An answer is the numbers of the labels that are on."""

    def prepare(self) -> Sequence[str]:
        shape = self.profile.mean.shape
        self._count = shape[axis := class_axis(self.name, self.settings, shape)]
        self.discrete = self.discrete and not self.profile.probabilities
        self.read_scores_by(axis, threshold=threshold_of(self.settings, self.profile))
        count = None if self.discrete else self._count
        self._is_yes_or_no = count == 1
        count = 2 if self._is_yes_or_no and len(self.truth.names) != 1 else count
        for self._separator in r"[|;,]", r"[|;,\s]", "\n":  # the first under which the labels make sense
            with suppress(UserError):
                if all(map(self._number(count).knows, self._words(self.truth.found))):
                    return self._numbers.names[-1:] if self._is_yes_or_no else self._numbers.names
        self._separator = r"[|;,]"
        return self._number(count).names

    def _number(self, count: int | None) -> ClassNumbers:
        found = sorted(self._words(self.truth.found), key=str.casefold)
        self._numbers = ClassNumbers(self.name, self.settings, self.truth.names, found, count)
        return self._numbers

    def _words(self, values: Sequence[str]) -> list[str]:
        return [word.strip() for value in values for word in re.split(self._separator, value) if word.strip()]

    def answer(self, outputs: Arrays, unit: Unit) -> set[int]:
        positions = enumerate(labels_on(outputs[self.name], self.decoding))
        return {at * self._count + number for at, (numbers, _) in positions for number in numbers.tolist()}

    def labelled(self, label: Label, unit: Unit) -> set[int]:
        numbers = [self._numbers.of(word) for word in self._words(label.values)]
        if self._is_yes_or_no:
            return {0} if any(numbers) or (numbers and len(self._numbers.names) == 1) else set()
        is_one_hot = len(numbers) == self._count > 2 and set(numbers) <= {0, 1}
        return set(np.flatnonzero(numbers).tolist() if is_one_hot else numbers)

    def tally(self, answer: set[int], truth: set[int], unit: Unit) -> Counter[Any]:
        return Counter(
            (at % self._count if not self.discrete else at, at in answer and at in truth) for at in answer | truth
        )

    def scores(self, tallies: Sequence[Counter[Any]]) -> Scores:
        total = summed(tallies)
        counts = np.array([[2 * total[one, True], total[one, False]] for one in {one for one, _ in total}]).reshape(
            -1, 2
        )
        by_label = counts[:, 0] / counts.sum(1)
        return {"F1": share(counts[:, 0].sum(), counts.sum()), "macro F1": share(by_label.sum(), len(by_label))}

    def shown(self, answer: set[int], unit: Unit) -> Answer:
        numbers = answer if self.discrete else {at % self._count for at in answer}
        return Answer(text=some([class_name(self.names, one) for one in sorted(numbers)], 12) or "none")
