"""Boxes with their classes and scores, and how far boxes overlap."""

from dataclasses import dataclass

import numpy as np

from paritygate.pipeline._support.arrays import Array


@dataclass(frozen=True)
class Boxes:
    """One sample's detections, or its labelled boxes."""

    corners: Array  # left, top, right, bottom
    classes: Array
    scores: Array
    crowd: Array | None = None  # COCO's mark on a label that covers many objects

    def __len__(self) -> int:
        return len(self.scores)

    def only(self, kept: Array | slice) -> "Boxes":
        return Boxes(self.corners[kept], self.classes[kept], self.scores[kept])

    def overlaps(self, other: "Boxes") -> Array:
        """The IoU of each of these boxes with each of the other's."""
        return iou(self.corners[:, None], other.corners[None])

    def same_class(self, other: "Boxes") -> Array:
        return self.classes[:, None] == other.classes


def as_corners(boxes: Array, xyxy: bool) -> Array:
    """Rows of left, top, right, bottom, from two corners or else from a centre and a size."""
    one, other = np.split(boxes, 2, axis=1)
    if not xyxy:
        one, other = one - other / 2, one + other / 2
    return np.hstack([np.minimum(one, other), np.maximum(one, other)])


def iou(first: Array, second: Array, if_empty: float = 0.0) -> Array:
    """Intersection over union of corners, broadcast. Two boxes with no area give `if_empty`."""
    width, height = (
        np.maximum(np.minimum(first[..., at + 2], second[..., at + 2]) - np.maximum(first[..., at], second[..., at]), 0)
        for at in (0, 1)
    )
    shared = width * height
    union = sum((one[..., 2] - one[..., 0]) * (one[..., 3] - one[..., 1]) for one in (first, second)) - shared
    return np.divide(shared, union, out=np.full_like(shared, if_empty), where=union > 0)
