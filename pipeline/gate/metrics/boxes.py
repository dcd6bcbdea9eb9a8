"""Settling how an application reads a detector's outputs, and reading them so for mAP."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from paritygate.pipeline._support.arrays import Array, Arrays, evenly
from paritygate.pipeline.gate.boxes import Boxes
from paritygate.pipeline.gate.reference import Reference
from paritygate.pipeline.gate.rows.layout import Columns
from paritygate.pipeline.runtime.detections import candidates, in_photo, suppressed
from paritygate.pipeline.runtime.frames import Frame
from paritygate.schemas.decoders import Detections

# As Ultralytics validates, and COCO counts: its cap is for each class.
LEAST_SCORE, NMS_OVERLAP, MAX_DETECTIONS = 0.001, 0.7, 100
MOST_ANSWERS = 300  # as Ultralytics predicts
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
        ids = _class_column(reference, name) if scores.shape[1] == 1 else None
        objectness = layout.background is None and _has_objectness(scores, named)
        self.first = int(layout.background == 0)  # the number of the first class that is an object
        self.count = None if ids else scores.shape[1] - objectness + self.first
        self.outputs = list({one.output: None for one in (layout.boxes, layout.scores, ids) if one})
        settings = asdict(layout) | _row_ends(reference, name) | {"objectness": objectness, "most": MOST_ANSWERS}
        settings["in_shares"] = bool(layout.boxes.table(boxes.high).max() < _SHARES_BELOW)
        self._decoding = settings | {"numbers": ids and asdict(ids), "overlap": NMS_OVERLAP}
        if rows is not None and (ids or not self._has_duplicates(few)):
            self._decoding["overlap"] = None
        self.decoder = Detections.model_validate(self._decoding)

    def read(self, outputs: Arrays, size: tuple[int, int] | None, place: tuple[float, ...]) -> Boxes:
        """Boxes in shares of the photo, which lies at `place` in an input of that `size`. With no size they stay."""
        found = candidates(outputs, self._decoding, min(LEAST_SCORE, self.layout.threshold), every_class=True)
        found = suppressed(found, self.decoder.overlap, MAX_DETECTIONS)
        found = in_photo(found, self._decoding, Frame((1, 1), size, place) if size else None)
        return Boxes(found.corners, found.classes, found.scores)

    def _has_duplicates(self, samples: Sequence[Arrays]) -> bool:
        found = (candidates(sample, self._decoding, self.layout.threshold, every_class=True) for sample in samples)
        confident = [one.only(slice(MAX_DETECTIONS)) for one in found]
        kept = sum(len(suppressed(one, NMS_OVERLAP, MAX_DETECTIONS).rows) for one in confident)
        return kept < (1 - _DUPLICATES) * sum(len(one.rows) for one in confident)


def _row_ends(reference: Reference, name: str) -> dict[str, Any]:
    """The decoder's settings for the keypoints or the mask's coefficients that end each row."""
    settings, boxes = reference.kinds[name], reference.layouts[name].boxes

    def last(count: int) -> dict[str, Any]:
        length = reference.profiles[boxes.output].mean.shape[boxes.axis or 0]
        return asdict(replace(boxes, indices=tuple(range(length - count, length))))

    if settings.keypoints:
        return {
            "keypoints": last(settings.keypoints[0] * settings.keypoints[1]),
            "keypoint_values": settings.keypoints[1],
        }
    if settings.masks:
        return {"coefficients": last(reference.profiles[settings.masks].mean.shape[-3]), "prototypes": settings.masks}
    return {}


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
