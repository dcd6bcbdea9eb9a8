"""The text that a model in parts answers with, line by line. Its ties were settled while it was decoded."""

import numpy as np

from paritygate.pipeline._support.arrays import Array
from paritygate.pipeline.gate.decisions.base import Choices, Decision
from paritygate.pipeline.gate.pair import Pair
from paritygate.pipeline.gate.texts import as_text

LONGEST_SHOWN = 200


class Text(Decision):
    unit = "lines"

    def compare(self, pair: Pair) -> Choices:
        from rapidfuzz.distance.Levenshtein import distance

        expected, got = (as_text(side).split("\n") for side in (pair.expected, pair.got))
        changed = np.arange(max(len(expected), len(got))) < distance(expected, got)
        return Choices.of(changed, np.zeros_like(changed), np.zeros(len(changed)))

    def answer(self, sample: Array) -> str:
        text = as_text(sample).replace("\n", " / ")
        return f'"{text[:LONGEST_SHOWN]}"' + " …" * (len(text) > LONGEST_SHOWN)
