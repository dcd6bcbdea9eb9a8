"""Boxes with their classes and scores, and how far boxes overlap."""

from dataclasses import dataclass

from paritygate.pipeline._support.arrays import Array
from paritygate.pipeline.runtime.detections import iou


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
