"""An integer or boolean output, such as an argmax, is a set of decisions already.

It does not show which of them were near a tie, so a sample may change in a share `tie_margin` of them.
"""

from collections.abc import Sequence

import numpy as np

from paritygate.pipeline.arrays import Array
from paritygate.pipeline.gate.decisions.base import Decision, Tally


class Equality(Decision):
    def tally(self, reference: Sequence[Array], candidate: Sequence[Array], margin: float) -> Tally:
        counted, changed, tied = _counts(reference, candidate, margin)
        return Tally(int(counted.sum()), int(changed.sum()), int(changed[tied].sum()))

    def tied_samples(self, reference: Sequence[Array], candidate: Sequence[Array], margin: float) -> Array:
        return _counts(reference, candidate, margin)[2]


def _counts(reference: Sequence[Array], candidate: Sequence[Array], margin: float) -> tuple[Array, Array, Array]:
    """Per sample. Zeros are left out, or a background would outvote every decision that matters."""
    counted, changed = np.transpose(
        [
            (np.count_nonzero((expected != 0) | (got != 0)), np.count_nonzero(expected != got))
            for expected, got in zip(reference, candidate, strict=True)
        ]
    )
    return counted, changed, changed <= margin * np.maximum(counted, counted.mean())
