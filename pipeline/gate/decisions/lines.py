"""A sequence, decoded and compared whole: one wrong character makes a wrong line."""

from collections.abc import Sequence

import numpy as np

from paritygate.pipeline._support.arrays import Array
from paritygate.pipeline.gate.axes import misfit
from paritygate.pipeline.gate.decisions.base import Choices
from paritygate.pipeline.gate.decisions.classes import Classes
from paritygate.pipeline.gate.pair import Pair
from paritygate.pipeline.gate.texts import changed_lines
from paritygate.pipeline.runtime.texts import as_lines, decoded, spelled

MAX_SHOWN = 24


class Lines(Classes):
    unit = "lines"

    def compare(self, pair: Pair) -> Choices:
        if (self.settings.blank or 0) >= self.profile.mean.shape[self.axis]:
            raise misfit(self.subject.name, self.profile.mean.shape, f"has no class {self.settings.blank} for `blank`")
        best, picked, tied, moved = map(as_lines, self.picks(pair))
        changed = changed_lines(best, picked, self.settings.blank)
        # With every tie decided as the reference did, the line may come out right.
        lost = changed & changed_lines(best, np.where(tied, best, picked), self.settings.blank)
        flips = np.where(lost[:, None], (best != picked) & ~tied, True)
        return Choices.of(changed, ~lost, np.where(flips, moved, 0).max(1))

    def answer(self, sample: Array) -> str:
        return describe_line(
            as_lines(np.atleast_1d(sample.argmax(self.axis)))[0], self.settings.blank, self.subject.names
        )


def describe_line(line: Array, blank: int | None, alphabet: Sequence[str]) -> str:
    tokens = decoded(line, blank)
    if alphabet:
        return f'"{spelled(alphabet, tokens[: 4 * MAX_SHOWN])}"' + " …" * (len(tokens) > 4 * MAX_SHOWN)
    return " ".join(f"{token:.0f}" for token in tokens[:MAX_SHOWN]) + " …" * (len(tokens) > MAX_SHOWN) or "empty"
