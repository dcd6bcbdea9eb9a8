"""Which columns of a list after NMS hold the box, the score and the class. The reference's rows show it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from paritygate.pipeline._support.arrays import Array
from paritygate.pipeline.gate.boxes import Boxes
from paritygate.pipeline.runtime.detections import as_corners
from paritygate.schemas.params import Output

_FEWEST_STEPS = 8  # from one row to the next, for a column that only falls to be no coincidence


@dataclass(frozen=True)
class ListColumns:
    """Indices into a row, which holds the values of all the list's outputs side by side."""

    boxes: list[int]
    xyxy: bool
    scores: list[int]  # of which the largest counts; there may be none
    classes: int | None
    is_sorted: bool  # by its score
    is_evident: bool  # the values alone show that these rows are boxes, and not frames or tokens

    def read(self, rows: Array) -> Boxes:
        return Boxes(
            corners=as_corners(rows[:, self.boxes], self.xyxy),
            classes=np.zeros(len(rows)) if self.classes is None else np.round(rows[:, self.classes]),
            scores=rows[:, self.scores].max(1) if self.scores else np.zeros(len(rows)),
        )


def find_columns(tables: Sequence[Array], widths: Mapping[str, int], kinds: Mapping[str, Output]) -> ListColumns:
    """`tables` has each sample's rows, and `widths` the number of columns that each output adds to them."""
    rows, steps = np.concatenate(tables), np.concatenate([np.diff(table, axis=0) for table in tables])
    owners = np.repeat(list(widths), list(widths.values()))
    whole = (rows == np.round(rows)).all(0)
    likely = ((rows >= 0) & (rows <= 1)).all(0) & ~whole
    falls = (steps <= 0).all(0) & (steps < 0).any(0) & ~whole & (likely | (len(steps) >= _FEWEST_STEPS))

    def stated(key: str) -> list[int]:
        spans = {name: getattr(kinds[name], key) for name in widths if name in kinds}
        return next((np.flatnonzero(owners == name)[slice(*one)].tolist() for name, one in spans.items() if one), [])

    def are_corners(box: list[int]) -> bool:
        return bool(np.mean(rows[:, box[2:]] >= rows[:, box[:2]]) > 0.999)

    def unlike_a_box(box: list[int]) -> tuple[bool, ...]:
        is_split, *mixed = (len(set(flags[box])) > 1 for flags in (owners, whole, likely))
        return is_split, falls[box].any(), mixed[0], not are_corners(box), mixed[1], widths[owners[box[0]]] != 4

    windows = (list(range(first, first + 4)) for first in range(rows.shape[1] - 3))
    boxes = stated("boxes") if len(stated("boxes")) == 4 else min(windows, key=unlike_a_box)
    rest = ~np.isin(np.arange(rows.shape[1]), boxes)
    choices = (np.flatnonzero(rest & falls & likely)[:1], np.flatnonzero(rest & falls)[:1])
    ranked: list[int] = next((one.tolist() for one in choices if len(one)), [])
    scores = stated("scores") or ranked or np.flatnonzero(rest & likely).tolist()
    numbers = (at for at in np.flatnonzero(rest & whole).tolist() if at not in scores)
    has_corners = are_corners(boxes)
    return ListColumns(
        boxes=boxes,
        xyxy=has_corners or any(kinds[name].box_format == "xyxy" for name in widths if name in kinds),
        scores=scores,
        classes=next((at for at in numbers if _holds_classes([table[:, at] for table in tables])), None),
        is_sorted=bool(ranked) and scores == ranked and len(steps) >= _FEWEST_STEPS,
        is_evident=bool(ranked) or has_corners or (bool(scores) and not likely[boxes].any()),
    )


def _holds_classes(by_sample: list[Array]) -> bool:
    """A batch's number never changes, and an anchor's index seldom comes twice."""
    numbers = np.concatenate(by_sample)
    count, repeats = len(np.unique(numbers)), any(len(np.unique(one)) < len(one) for one in by_sample)
    return count > 1 and (repeats or count <= len(numbers) / 2)
