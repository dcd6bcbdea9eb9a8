"""Top-1: once per sample, per step of a sequence, or per pixel of a mask."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from paritygate.pipeline._support.arrays import Array, rms
from paritygate.pipeline.gate.axes import class_axis, mask_axis
from paritygate.pipeline.gate.decisions.base import Choices, Decision
from paritygate.pipeline.gate.pair import LARGEST, Pair
from paritygate.pipeline.runtime.classes import class_name

SMALLEST_PROBABILITY = 1e-6


class Classes(Decision):
    has_background = False

    @cached_property
    def axis(self) -> int:
        return class_axis(self.subject.name, self.settings, self.profile.mean.shape)

    def class_at(self, axis: int, index: int) -> str | None:
        return self.subject.names[index] if axis == self.axis and index < len(self.subject.names) else None

    @property
    def is_yes_or_no(self) -> bool:
        return self.profile.mean.shape[self.axis] == 1

    def _scores(self, sample: Array) -> Array:
        """Logits, with the classes last and at least one axis before them."""
        scores = np.atleast_2d(np.moveaxis(sample, self.axis, -1))
        if self.profile.sentinels:
            scores = scores.astype(np.float64).clip(-LARGEST, LARGEST)
        return np.log(np.maximum(scores, SMALLEST_PROBABILITY)) if self.profile.probabilities else scores

    @cached_property
    def _lead_and_votes(self) -> tuple[float, Array]:
        """How far the reference's best score is above the mean score, and how often each class wins."""
        leads, votes = [], np.zeros(self.profile.mean.shape[self.axis], np.int64)
        for pair in self.subject.pairs:
            scores = self._scores(pair.expected)
            votes += np.bincount(scores.argmax(-1).ravel(), minlength=len(votes))
            if sentinels := self.profile.sentinels:
                scores = np.ma.masked_where(
                    np.atleast_2d(np.moveaxis(sentinels.at(pair.expected), self.axis, -1)), scores
                )
            leads.append(rms(np.ma.compressed(scores.max(-1) - scores.mean(-1))))
        return rms(np.array(leads)), votes

    @cached_property
    def tie(self) -> float:
        return self.margin * self._lead_and_votes[0]

    def picks(self, pair: Pair) -> tuple[Array, Array, Array, Array]:
        """For each decision: the reference's class, the candidate's, whether they tie, and how far the lead moved."""
        expected, got = self._scores(pair.expected), self._scores(pair.got)
        best, picked = (
            np.moveaxis(one, self.axis, -1).argmax(-1).reshape(got.shape[:-1]) for one in (pair.expected, pair.got)
        )
        others = expected.astype(np.float32)
        np.put_along_axis(others, best[..., None], -np.inf, -1)
        rival = np.where(best != picked, picked, others.argmax(-1))
        lead, new_lead = (_at(scores, best) - _at(scores, rival) for scores in (expected, got))
        if pair.compared is not None:  # a score that is left out changes no decision
            compared = np.atleast_2d(np.moveaxis(pair.compared, self.axis, -1))
            counts = _at(compared, best) * _at(compared, rival) > 0
            picked, new_lead = np.where(counts, picked, best), np.where(counts, new_lead, lead)
        return best, picked, lead <= self.tie, np.abs(lead - new_lead)

    def compare(self, pair: Pair) -> Choices:
        best, picked, tied, moved = self.picks(pair)
        votes = self._lead_and_votes[1]
        # Background pixels would outvote every decision that matters.
        background = votes.argmax() if self.has_background and votes.max() > votes.sum() / 2 else -1
        counted = (best != background) | (picked != background)
        return Choices.of((best != picked)[counted], tied[counted], moved[counted])

    def answer(self, sample: Array) -> str:
        scores = np.moveaxis(sample, self.axis, -1).reshape(-1, sample.shape[self.axis])
        if len(scores) == 1:
            best = np.argsort(-scores[0])[:3]
            return ", ".join(f"{class_name(self.subject.names, index)} ({scores[0, index]:.3g})" for index in best)
        return describe_classes(scores.argmax(-1), self.subject.names)


class Mask(Classes):
    has_background = True
    unit = "pixels"

    @cached_property
    def axis(self) -> int:
        return mask_axis(self.subject.name, self.settings, self.profile.mean.shape)

    @property
    def is_yes_or_no(self) -> bool:
        return self.settings.threshold is not None or super().is_yes_or_no


def describe_classes(numbers: Array, names: Sequence[str]) -> str:
    classes, counts = np.unique(numbers, return_counts=True)
    return ", ".join(f"{class_name(names, classes[index])} × {counts[index]}" for index in np.argsort(-counts)[:4])


def _at(scores: Array, classes: Array) -> Array:
    return np.take_along_axis(scores, classes[..., None], -1)[..., 0].astype(np.float64)
