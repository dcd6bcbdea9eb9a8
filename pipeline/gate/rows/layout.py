"""Where a detector's boxes and scores lie: in one output as YOLO has them, or in two as DETR has."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from paritygate.pipeline._support.arrays import Array, Arrays, evenly
from paritygate.pipeline.gate.axes import chosen_axis, misfit
from paritygate.pipeline.gate.profile import Profile
from paritygate.pipeline.runtime.detections import as_corners, confidences, table
from paritygate.schemas.params import Output

DEFAULT_THRESHOLD = 0.25
_SAMPLES_READ = 16
_NAMED_AS_SCORES = re.compile("logit|score|conf|prob|cls|class", re.IGNORECASE)


@dataclass(frozen=True)
class Columns:
    """Some of the values in each row of one output."""

    output: str
    axis: int | None  # of a row's values; None where a row is a single value
    indices: tuple[int, ...]

    def table(self, array: Array) -> Array:
        """Rows × these columns, of the output or of a per-element statistic of it."""
        return table(array, self.axis, self.indices)

    def of(self, outputs: Arrays) -> Array:
        return self.table(outputs[self.output]).astype(np.float32)


@dataclass(frozen=True)
class DetectionLayout:
    boxes: Columns
    scores: Columns
    threshold: float
    xyxy: bool
    logits: bool  # the scores still need their sigmoid, or their softmax if there is a background
    background: int | None  # the column of scores that stands for no object

    def confidences(self, outputs: Arrays) -> Array:
        """Rows × classes."""
        return confidences(self.scores.of(outputs), self.logits, self.background)

    def corners(self, outputs: Arrays) -> Array:
        return as_corners(self.boxes.of(outputs), self.xyxy)

    def are_offsets(self, profile: Profile) -> bool:
        """Whether the boxes of this profile are offsets from priors, which a negative width or height gives away."""
        return bool(not self.xyxy and self.boxes.table(profile.low)[:, 2:].min() < 0)


def find_layout(
    name: str, kinds: Mapping[str, Output], profiles: Mapping[str, Profile], samples: Sequence[Arrays]
) -> DetectionLayout:
    """The detections that the output `name` is a part of. Raises UserError if no boxes and scores are to be found."""
    settings, few = kinds[name], evenly(samples, _SAMPLES_READ)
    apart = None if settings.boxes or settings.scores else _in_two_outputs(name, kinds, profiles)
    boxes, scores = apart or _in_one_output(name, settings, profiles[name])
    corners, values = (np.concatenate([columns.of(sample) for sample in few]) for columns in (boxes, scores))
    logits = bool(apart) and not profiles[scores.output].probabilities
    shares_one = logits or bool(np.allclose(values.sum(1), 1, atol=1e-3))
    wins = np.bincount(values.argmax(1))
    edge = values.shape[1] > 1 and wins.argmax() in (0, values.shape[1] - 1) and wins.max() > len(values) / 2
    # Under a sigmoid one class may win every row as well, but it stays far below zero there.
    is_background = apart and shares_one and edge and np.median(values[:, wins.argmax()]) > 0
    return DetectionLayout(
        boxes=boxes,
        scores=scores,
        threshold=DEFAULT_THRESHOLD if settings.threshold is None else settings.threshold,
        xyxy=settings.box_format == "xyxy" or bool(np.mean(corners[:, 2:] >= corners[:, :2]) > 0.999),
        logits=logits,
        background=int(wins.argmax()) if is_background else None,
    )


def _in_one_output(name: str, settings: Output, profile: Profile) -> tuple[Columns, Columns]:
    shape = profile.mean.shape
    if len(shape) < 2:
        raise misfit(name, shape, "needs an axis of rows and an axis of values, or boxes in another output")
    axis = chosen_axis(name, shape, settings.axis, -1 if shape[-1] <= shape[-2] or shape[-2] <= 4 else -2)
    values = tuple(range(shape[axis]))
    end = -math.prod(settings.keypoints) if settings.keypoints else None  # a keypoint's score is no class's
    boxes, scores = values[slice(*settings.boxes or (0, 4))], values[slice(*settings.scores or (4, end))]
    if len(boxes) != 4 or not scores:
        raise misfit(name, shape, f"does not hold four box values and a score along axis {axis}")
    if not settings.scores:  # a class number, keypoints or a mask's coefficients may follow the scores
        rest = Columns(name, axis, scores)
        likely = rest.table(profile.between_0_and_1).all(0) & ~rest.table(profile.whole).all(0)
        scores = tuple(np.array(scores)[likely].tolist()) or scores
    return Columns(name, axis, boxes), Columns(name, axis, scores)


def _in_two_outputs(
    name: str, kinds: Mapping[str, Output], profiles: Mapping[str, Profile]
) -> tuple[Columns, Columns] | None:
    """Boxes of four values and scores for as many rows, of which `name` is one or has the same rows."""

    def preference(output: str) -> tuple[bool, ...]:
        """Features or keypoints may have the same rows as the scores."""
        declared, own = output in kinds and kinds[output].kind == "detections", profiles[output]
        return bool(own.whole.all()), not declared, not _NAMED_AS_SCORES.search(output), not own.probabilities

    shapes = {output: profiles[output].mean.shape for output in sorted(profiles, key=preference)}
    # With four classes either output could be the boxes, but only logits go below zero.
    for boxes in sorted(shapes, key=lambda output: (profiles[output].low.min() < 0, output != name)):
        shape = shapes[boxes]
        if len(shape) < 2 or 4 not in shape[-2:]:
            continue
        axis, rows = len(shape) - (1 if shape[-1] == 4 else 2), profiles[boxes].mean.size // 4
        tables = [one for output in shapes if output != boxes and (one := _with_rows(output, shapes[output], rows))]
        if tables and name in (boxes, *(one.output for one in tables)):
            return Columns(boxes, axis, (0, 1, 2, 3)), tables[0]
    return None


def _with_rows(output: str, shape: tuple[int, ...], rows: int) -> Columns | None:
    size = int(np.prod(shape))
    if size == rows:
        return Columns(output, None, (0,))
    axis = next((axis for axis in range(len(shape))[:-3:-1] if size == rows * shape[axis]), None)
    return None if axis is None else Columns(output, axis, tuple(range(shape[axis])))
