"""Top-1: once per sample, per step of a sequence, or per pixel of a mask."""

from collections.abc import Sequence

import numpy as np

from paritygate.pipeline.arrays import Array, rms
from paritygate.pipeline.gate.decisions.base import Decision, Tally, pairs
from paritygate.pipeline.gate.decisions.labels import Labels

SMALLEST_PROBABILITY = 1e-6


class Classes(Decision):
    default_axis = -1
    has_background = False

    def class_axis(self) -> int:
        shape = self.profile.mean.shape
        if self.default_axis == -1:  # the last axis that offers a choice, as in [1, 1000, 1, 1]
            return self.axis(max((axis for axis, length in enumerate(shape) if length > 1), default=-1))
        return self.axis(self.default_axis)

    def _binary(self) -> Labels | None:
        one_score = self.profile.mean.shape[self.class_axis()] == 1
        return Labels(self.name, self.settings, self.profile) if one_score else None

    def _scores(self, sample: Array) -> Array:
        scores = np.moveaxis(sample, self.class_axis(), -1)
        return np.log(np.maximum(scores, SMALLEST_PROBABILITY)) if self.profile.probabilities else scores

    def tally(self, reference: Sequence[Array], candidate: Sequence[Array], margin: float) -> Tally | None:
        if binary := self._binary():
            return binary.tally(reference, candidate, margin)
        leads, votes = [], np.zeros(self.profile.mean.shape[self.class_axis()], np.int64)
        for scores in map(self._scores, reference):
            leads.append(rms(scores.max(-1) - scores.mean(-1)))
            votes += np.bincount(scores.argmax(-1).ravel(), minlength=len(votes))
        tie = margin * rms(np.array(leads))
        # Blanks and background pixels would outvote every decision that matters.
        background = votes.argmax() if self.has_background and votes.max() > votes.sum() / 2 else -1
        tally = Tally()
        for expected, got in pairs(reference, candidate):
            scores = self._scores(expected)
            best, picked = expected.argmax(self.class_axis()), got.argmax(self.class_axis())
            behind = scores.max(-1) - np.take_along_axis(scores, np.asarray(picked)[..., None], -1)[..., 0]
            tally.add((best != background) | (picked != background), best != picked, behind <= tie)
        return tally

    def answer(self, sample: Array) -> str:
        if binary := self._binary():
            return binary.answer(sample)
        scores = np.moveaxis(sample, self.class_axis(), -1).reshape(-1, sample.shape[self.class_axis()])
        if len(scores) == 1:
            return ", ".join(f"class {index} ({scores[0, index]:.3g})" for index in np.argsort(-scores[0])[:3])
        classes, counts = np.unique(scores.argmax(-1), return_counts=True)
        return ", ".join(f"class {classes[index]} × {counts[index]}" for index in np.argsort(-counts)[:4])


class Steps(Classes):
    has_background = True


class Mask(Classes):
    default_axis = 1
    has_background = True

    def class_axis(self) -> int:
        return self.axis(1 if self.profile.mean.ndim > 3 else 0)

    def _binary(self) -> Labels | None:
        if self.settings.threshold is not None:
            return Labels(self.name, self.settings, self.profile)
        return super()._binary()
