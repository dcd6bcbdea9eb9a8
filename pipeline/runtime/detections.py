"""From a detector's outputs to boxes in the photo, after non-maximum suppression."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from .classes import as_class, as_numbers, sigmoid, softmax
from .frames import Frame
from .masks import instance_mask

MOST_CANDIDATES = 3000
_BLOCK = 128


class Found(NamedTuple):
    """Detections, best first. `rows` are their places in the model's outputs."""

    rows: Any
    classes: Any
    scores: Any
    corners: Any  # left, top, right, bottom

    def only(self, kept: Any) -> Found:
        return Found(*(one[kept] for one in self))


def table(array: Any, axis: int | None, indices: Any) -> Any:
    """Rows × those columns."""
    if axis is None:
        return array.reshape(-1, 1)
    return np.moveaxis(array.take(indices, axis), axis, -1).reshape(-1, len(indices))


def _columns(outputs: dict[str, Any], columns: dict[str, Any]) -> Any:
    return table(outputs[columns["output"]], columns["axis"], columns["indices"]).astype(np.float32)


def as_corners(boxes: Any, xyxy: bool) -> Any:
    """Rows of left, top, right, bottom, from two corners or else from a centre and a size."""
    one, other = np.split(boxes, 2, axis=1)
    if not xyxy:
        one, other = one - other / 2, one + other / 2
    return np.hstack([np.minimum(one, other), np.maximum(one, other)])


def iou(first: Any, second: Any, if_empty: float = 0.0) -> Any:
    """Intersection over union of corners, broadcast. Two boxes with no area give `if_empty`."""
    width, height = (
        np.maximum(np.minimum(first[..., at + 2], second[..., at + 2]) - np.maximum(first[..., at], second[..., at]), 0)
        for at in (0, 1)
    )
    shared = width * height
    union = sum((one[..., 2] - one[..., 0]) * (one[..., 3] - one[..., 1]) for one in (first, second)) - shared
    return np.divide(shared, union, out=np.full_like(shared, if_empty), where=union > 0)


def confidences(scores: Any, logits: bool, background: int | None) -> Any:
    """Rows × classes of probabilities, without the background."""
    if logits:
        exact = scores.astype(np.float64)  # so that close scores tie here just as they do in the C++
        scores = (sigmoid(exact) if background is None else softmax(exact)).astype(np.float32)
    return scores if background is None else np.delete(scores, background, 1)


def candidates(outputs: dict[str, Any], decoder: dict[str, Any], least: float, every_class: bool) -> Found:
    """What scores above `least`: each row's best class or, as mAP counts them, `every_class`."""
    scores = confidences(_columns(outputs, decoder["scores"]), decoder["logits"], decoder["background"])
    if decoder["objectness"]:
        scores = scores[:, :1] * scores[:, 1:]
    if every_class and decoder["background"] is None:  # under a softmax a row is one detection
        rows, columns = np.nonzero(scores > least)
    else:
        rows = np.flatnonzero(scores.max(1) > least)
        columns = scores[rows].argmax(1)
    own = scores[rows, columns]
    best = np.arange(len(own))
    if len(own) > MOST_CANDIDATES:  # sorting them all would take longer than the rest
        best = np.flatnonzero(own >= np.partition(own, -MOST_CANDIDATES)[-MOST_CANDIDATES])
    best = best[np.argsort(-own[best], kind="stable")[:MOST_CANDIDATES]]
    rows, classes = rows[best], columns[best] + (decoder["background"] == 0)
    if decoder["numbers"]:
        classes = as_numbers(_columns(outputs, decoder["numbers"])[rows, 0])
    corners = as_corners(_columns(outputs, decoder["boxes"])[rows].astype(np.float64), decoder["xyxy"])
    return Found(rows, classes, own[best].astype(np.float64), corners)


def suppressed(found: Found, overlap: float | None, most: int) -> Found:
    """The `most` best of each class that greedy non-maximum suppression keeps."""
    kept, corners = [], found.corners
    for number in np.unique(found.classes):
        left = np.flatnonzero(found.classes == number)
        own = [] if overlap is not None else left.tolist()
        while overlap is not None and len(left) and len(own) < most:  # in blocks, many times faster than box by box
            left = left[~(iou(corners[own, None], corners[left]) > overlap).any(0)]
            block, left = left[:_BLOCK], left[_BLOCK:]
            suppresses = np.triu(iou(corners[block, None], corners[block]) > overlap, 1)
            stays = np.ones(len(block), bool)
            for at in np.flatnonzero(suppresses.any(1)):
                stays &= ~(suppresses[at] & stays[at])
            own += block[stays].tolist()
        kept += own[:most]
    return found.only(np.sort(np.array(kept, int)))


def in_photo(found: Found, decoder: dict[str, Any], frame: Frame | None) -> Found:
    """The boxes in the photo's pixels, cut off at its edges, without those that have no area there."""
    if frame:
        found = found._replace(
            corners=frame.in_photo(found.corners.reshape(-1, 2), decoder["in_shares"]).reshape(-1, 4)
        )
    return found.only((found.corners[:, 2:] > found.corners[:, :2]).all(1))


def read_detections(outputs: dict[str, Any], decoder: dict[str, Any], names: list[str], frame: Frame | None) -> Any:
    """Each detection as a class with a `box`, and with its `keypoints` and `mask` if the model has those."""
    found = candidates(outputs, decoder, decoder["threshold"], every_class=False)
    found = in_photo(
        suppressed(found, decoder["overlap"], decoder["most"]).only(slice(decoder["most"])), decoder, frame
    )
    answers = [
        {**as_class(names, number, score), "box": _rounded(box)}
        for number, score, box in zip(found.classes, found.scores, found.corners)
    ]
    if decoder["keypoints"]:
        for answer, values in zip(answers, _columns(outputs, decoder["keypoints"])[found.rows]):
            points = values.reshape(-1, decoder["keypoint_values"]).astype(np.float64)
            points[:, :2] = frame.in_photo(points[:, :2], decoder["in_shares"]) if frame else points[:, :2]
            answer["keypoints"] = [_rounded(point) for point in points]
    if decoder["prototypes"] and frame:
        weights = _columns(outputs, decoder["coefficients"])[found.rows]
        for answer, own, box in zip(answers, weights, found.corners):
            answer["mask"] = instance_mask(outputs[decoder["prototypes"]], own, box, frame)
        return [answer for answer in answers if len(answer["mask"]["counts"]) > 1]  # as Ultralytics drops empty ones
    return answers


def _rounded(values: Any) -> list[float]:
    return [float(f"{one:.6g}") for one in values]
