"""Lists after NMS that are padded to a fixed number of rows. Their rows may come or go only as in any list."""

from collections.abc import Mapping, Sequence

import numpy as np

from paritygate.pipeline._support.arrays import Arrays, Lazy
from paritygate.pipeline.gate.lists import Lists
from paritygate.pipeline.gate.rows.cut_off import PADDING
from paritygate.pipeline.gate.rows.sets import RowSet
from paritygate.schemas.params import Output


class PaddedList:
    """One set of rows of the reference's `samples`. Only sorted boxes with a padding can have problems."""

    def __init__(self, rows: RowSet, samples: Sequence[Arrays], kinds: Mapping[str, Output]) -> None:
        self._rows, self._lists = rows, None
        if rows.ranking and rows.ranking.sign > 0 and rows.members[0].batch == 1 and not rows.are_picked:
            unpadded = self._unpadded(samples)
            lists = Lists(unpadded, [{name: one.shape for name, one in own.items()} for own in unpadded], kinds)
            self._lists = lists if lists.axes and (rows.detections or lists.has_corners) else None

    def problems(
        self, expected: Sequence[Arrays], got: Sequence[Arrays], labels: Sequence[str], limits: Mapping[str, float]
    ) -> list[str]:
        """The rows that were lost or added at no tie."""
        if not self._lists:
            return []
        return self._lists.lined_up(self._unpadded(expected), self._unpadded(got), labels, limits).problems

    def _unpadded(self, samples: Sequence[Arrays]) -> Sequence[Arrays]:
        def sample(at: int) -> Arrays:
            outputs = samples[at]
            kept = ~np.isin(self._rows.scores(outputs)[0], PADDING)
            return {one.output: one.table(outputs[one.output])[0, kept] for one in self._rows.members}

        return Lazy(range(len(samples)), sample)
