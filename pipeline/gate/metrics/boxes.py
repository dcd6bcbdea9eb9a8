"""The detections that an application makes of a detector's outputs."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from paritygate.pipeline._support.arrays import Array, Arrays, evenly
from paritygate.pipeline.gate.boxes import Boxes, iou
from paritygate.pipeline.gate.reference import Reference
from paritygate.pipeline.gate.rows.layout import Columns

# As Ultralytics validates, and COCO counts: its cap is for each class.
LEAST_SCORE, NMS_OVERLAP, MAX_DETECTIONS = 0.001, 0.7, 100
_CANDIDATES, _BLOCK = 3000, 128
_DUPLICATES = 0.4  # of the confident rows; a model that suppresses them itself has far fewer
_SHARES_BELOW = 2  # boxes that never reach this are shares of the input, and not pixels
_SAMPLES_READ = 8


class BoxReader:
    """Reads the detections that the output `name` is a part of. `named` is the number of class names, or 0."""

    def __init__(self, reference: Reference, name: str, named: int) -> None:
        self.layout = layout = reference.layouts[name]
        boxes, few = reference.profiles[layout.boxes.output], evenly(reference.samples, _SAMPLES_READ)
        rows = next((one for one in reference.row_sets if one.detections == layout), None)
        scores = np.concatenate([layout.confidences(sample) for sample in few])
        if scores.shape[1] > 1 and np.allclose(scores.sum(1), 1, atol=1e-3) and np.median(scores[:, 0]) > 0.5:
            self.layout, scores = (layout := replace(layout, background=0)), scores[:, 1:]  # SSD's softmax
        self.are_offsets = layout.are_offsets(boxes)
        self._in_shares = layout.boxes.table(boxes.high).max() < _SHARES_BELOW
        self._ids = _class_column(reference, name) if scores.shape[1] == 1 else None
        self._has_objectness = layout.background is None and _has_objectness(scores, named)
        self.first = int(layout.background == 0)  # the number of the first class that is an object
        self.count = None if self._ids else scores.shape[1] - self._has_objectness + self.first
        self.outputs = list({one.output: None for one in (layout.boxes, layout.scores, self._ids) if one})
        self._suppresses = rows is None or self._has_duplicates(few)

    def read(self, outputs: Arrays, size: tuple[int, int] | None, frame: Sequence[float]) -> Boxes:
        """`size` is the input's width and height, and `frame` the photo's place in it."""
        found = self._candidates(outputs)
        found = found.only(_unsuppressed(found) if self._suppresses else _best_of_each_class(found))
        if size:  # with no image there is no edge to cut a box off at
            shares = found.corners / (1 if self._in_shares else np.tile(size, 2))
            found = Boxes(
                ((shares - np.tile(frame[:2], 2)) / np.tile(frame[2:], 2)).clip(0, 1), found.classes, found.scores
            )
        return found.only(np.flatnonzero((found.corners[:, 2:] > found.corners[:, :2]).all(1)))

    def _candidates(self, outputs: Arrays) -> Boxes:
        scores, corners = self.layout.confidences(outputs), self.layout.corners(outputs)
        if self._has_objectness:
            scores = scores[:, :1] * scores[:, 1:]
        elif self.layout.background is not None and len(scores):  # under a softmax a row is one detection
            scores = np.where(scores == scores.max(1, keepdims=True), scores, 0)
        places = np.flatnonzero(scores > min(LEAST_SCORE, self.layout.threshold))
        if len(places) > _CANDIDATES:
            places = np.sort(places[np.argpartition(-scores.ravel()[places], _CANDIDATES)[:_CANDIDATES]])
        places = places[np.argsort(-scores.ravel()[places], kind="stable")]
        rows, columns = np.divmod(places, scores.shape[1])
        classes = np.round(self._ids.of(outputs)[rows, 0]).astype(int) if self._ids else columns + self.first
        return Boxes(corners[rows].astype(np.float64), classes, scores.ravel()[places].astype(np.float64))

    def _has_duplicates(self, samples: Sequence[Arrays]) -> bool:
        found = [self._candidates(sample) for sample in samples]
        confident = [one.only(slice(min(np.sum(one.scores > self.layout.threshold), MAX_DETECTIONS))) for one in found]
        kept, total = sum(len(_unsuppressed(one)) for one in confident), sum(len(one.scores) for one in confident)
        return not self._ids and kept < (1 - _DUPLICATES) * total


def _class_column(reference: Reference, name: str) -> Columns | None:
    """Where a row has one score, the first column or output of whole numbers beside it."""
    layout, profiles = reference.layouts[name], reference.profiles
    rows, own = len(layout.scores.table(profiles[layout.scores.output].mean)), layout.scores
    length = 0 if own.axis is None else profiles[own.output].mean.shape[own.axis]
    taken = {*own.indices, *(layout.boxes.indices if layout.boxes.output == own.output else ())}
    beside = [Columns(own.output, own.axis, (at,)) for at in range(length) if at not in taken]
    beside += [Columns(one, None, (0,)) for one in profiles if profiles[one].mean.size == rows and one != own.output]
    return next((one for one in beside if one.table(profiles[one.output].whole).all()), None)


def _has_objectness(scores: Array, named: int) -> bool:
    """YOLOv5's first score is for any object. It is low in most rows, where the classes' scores are not."""
    if scores.shape[1] < 2 or named:
        return bool(named) and named == scores.shape[1] - 1
    return bool(np.median(scores[:, 0]) < 0.02 and np.median(scores[:, 1:].sum(1)) > 0.5)


def _best_of_each_class(found: Boxes) -> Array:
    places = [np.flatnonzero(found.classes == one)[:MAX_DETECTIONS] for one in np.unique(found.classes)]
    return np.sort(np.concatenate([np.zeros(0, int), *places]))


def _unsuppressed(found: Boxes) -> Array:
    """The places that greedy non-maximum suppression within each class keeps."""
    kept, corners = list[int](), found.corners
    for number in np.unique(found.classes):
        left, own = np.flatnonzero(found.classes == number), list[int]()
        while len(left) and len(own) < MAX_DETECTIONS:  # in blocks, which is many times faster than box by box
            left = left[~(iou(corners[own, None], corners[left]) > NMS_OVERLAP).any(0)]
            block, left = left[:_BLOCK], left[_BLOCK:]
            suppresses = np.triu(iou(corners[block, None], corners[block]) > NMS_OVERLAP, 1)
            stays = np.ones(len(block), bool)
            for at in np.flatnonzero(suppresses.any(1)):
                stays &= ~(suppresses[at] & stays[at])
            own += block[stays].tolist()
        kept += own[:MAX_DETECTIONS]
    return np.sort(np.array(kept, int))
