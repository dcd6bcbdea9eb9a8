"""COCO's mean average precision. pycocotools matches each photo's boxes, once, so that subsets are quick to score."""

import io
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from typing import Any

import numpy as np

from paritygate.pipeline._support.arrays import Array, Arrays, evenly
from paritygate.pipeline._support.errors import UserError
from paritygate.pipeline.gate.boxes import Boxes
from paritygate.pipeline.gate.metrics.base import Scores, Task, Unit
from paritygate.pipeline.gate.metrics.boxes import MAX_DETECTIONS, BoxReader
from paritygate.pipeline.gate.metrics.naming import ClassNumbers
from paritygate.pipeline.runtime.classes import class_name
from paritygate.schemas.records import Label
from paritygate.schemas.verdict import Answer, Box

_RECALLS = np.linspace(0, 1, 101)
_OVERLAPS = 10  # from 0.5 to 0.95
_SHOWN = 20


@dataclass(frozen=True)
class _Matched:
    """One class in one photo. `right` and `wrong` are overlaps × detections; one on a crowd is neither."""

    objects: int
    scores: Array
    right: Array
    wrong: Array


class AveragePrecision(Task):
    def prepare(self) -> Sequence[str]:
        truth = self.truth
        self._reader = reader = BoxReader(self.reference, self.name, len(truth.names))
        self.read, names = reader.outputs, list(truth.names)
        if reader.are_offsets:
            self.no_metric = "holds offsets from priors, and no boxes"
        else:
            self.decoder = reader.decoder
        if names and reader.first and len(names) + 1 == reader.count:
            names.insert(0, "background")
        if self._reader.layout.background and len(names) - 1 == reader.count:
            names.pop()
        numbers = ClassNumbers(self.name, self.settings, names, [], reader.count)
        used = {box.category for label in truth.labels.values() for box in label.boxes}
        if not truth.categories:
            self._numbers = {one: one + reader.first for one in used}
        elif names and all(numbers.knows(truth.categories[one]) for one in used):
            self._numbers = {one: numbers.of(truth.categories[one]) for one in used}
        else:
            self._numbers = self._likelier_numbering()
        if reader.count and (highest := max((self._numbers[one] for one in used), default=0)) >= reader.count:
            raise UserError(
                f"{self.settings.labels} has class {highest}, but the model's are 0 to {reader.count - 1}. "
                f"Correct it, or set outputs.{self.name}.names to the model's classes."
            )
        if names or not truth.categories:
            return numbers.names
        named = {number: truth.categories[one] for one, number in self._numbers.items()}
        return [named.get(number, f"class {number}") for number in range(reader.count or min(max(named) + 1, 100_000))]

    def _likelier_numbering(self) -> dict[int, int]:
        """COCO's 80 categories have ids up to 90. YOLO numbers them in turn, and DETR by their ids."""
        reader, ids = self._reader, sorted(self.truth.categories)
        in_turn, by_id = {one: place + reader.first for place, one in enumerate(ids)}, {one: one for one in ids}
        if reader.count:
            return in_turn if reader.count == len(ids) + reader.first or ids[-1] >= reader.count else by_id
        found = (reader.read(sample, None, ()) for sample in evenly(self.reference.samples, 64))
        seen = Counter(number for one in found for number in one.classes[one.scores > reader.layout.threshold].tolist())
        labelled = [box.category for label in self.truth.labels.values() for box in label.boxes]
        return max(in_turn, by_id, key=lambda numbers: sum(seen[numbers[one]] for one in labelled))

    def answer(self, outputs: Arrays, unit: Unit) -> Boxes:
        return self._reader.read(outputs, unit.size, unit.frame)

    def as_truth(self, answer: Boxes) -> Boxes:
        return answer.only(answer.scores > self._reader.layout.threshold)

    def labelled(self, label: Label, unit: Unit) -> Boxes:
        if not unit.size:
            raise self.misfit(unit, "is for a photo, but the model has no input with four axes. Give it a `metric`.")
        corners = np.array([box.corners for box in label.boxes]).reshape(-1, 4)
        classes = np.array([self._numbers[box.category] for box in label.boxes], int)
        return Boxes(corners, classes, np.ones(len(classes)), np.array([box.crowd for box in label.boxes], bool))

    def tally(self, answer: Boxes, truth: Boxes, unit: Unit) -> dict[int, _Matched]:
        tally = {}
        for number in set(answer.classes.tolist()) - set(truth.classes.tolist()):
            scores = answer.scores[answer.classes == number]
            wrong = np.ones((_OVERLAPS, len(scores)), bool)
            tally[number] = _Matched(0, scores, ~wrong, wrong)
        for one in _matched_by_coco(answer, truth) if len(truth.classes) else ():
            right, counted = one["dtMatches"] > 0, ~one["dtIgnore"].astype(bool)
            objects, scores = int(np.sum(one["gtIgnore"] == 0)), np.array(one["dtScores"])
            tally[int(one["category_id"])] = _Matched(objects, scores, right & counted, ~right & counted)
        return tally

    def scores(self, tallies: Sequence[dict[int, _Matched]]) -> Scores:
        by_class = defaultdict(list)
        for tally in tallies:
            for number, matched in tally.items():
                by_class[number].append(matched)
        precisions = [_precisions(photos) for photos in by_class.values() if any(one.objects for one in photos)]
        means = np.mean(precisions, 0) if precisions else np.full(_OVERLAPS, np.nan)
        return {"mAP": float(means.mean()), "mAP50": float(means[0])}

    def shown(self, answer: Boxes, unit: Unit) -> Answer:
        confident = self.as_truth(answer)
        corners = confident.corners * np.tile(unit.frame[2:], 2) + np.tile(unit.frame[:2], 2)
        names = [class_name(self.names, number) for number in confident.classes]
        captions = names if answer.crowd is not None else map("{} {:.2f}".format, names, confident.scores)
        boxes = [
            Box(corners=tuple(own.round(4)), number=number, caption=caption)
            for own, number, caption in zip(corners[:_SHOWN], confident.classes, captions, strict=False)
        ]
        text = ", ".join(f"{name} × {count}" for name, count in Counter(names).most_common(4)) or "nothing"
        return Answer(text=text, boxes=boxes if unit.size else None)


def _matched_by_coco(answer: Boxes, truth: Boxes) -> list[dict[str, Any]]:
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    def dataset(boxes: Boxes) -> Any:
        sides = np.hstack([boxes.corners[:, :2], boxes.corners[:, 2:] - boxes.corners[:, :2]]).tolist()
        crowd = np.zeros(len(sides), bool) if boxes.crowd is None else boxes.crowd
        rows = enumerate(zip(sides, boxes.classes.tolist(), boxes.scores.tolist(), crowd.tolist(), strict=True), 1)
        coco = COCO()
        coco.dataset = {
            "images": [{"id": 1}],
            "categories": [{"id": number} for number in set(truth.classes.tolist())],
            "annotations": [
                {
                    "id": at,
                    "image_id": 1,
                    "category_id": number,
                    "bbox": box,
                    "area": 1,
                    "score": score,
                    "iscrowd": many,
                }
                for at, (box, number, score, many) in rows
            ],
        }
        coco.createIndex()
        return coco

    with redirect_stdout(io.StringIO()):
        matching = COCOeval(dataset(truth), dataset(answer), "bbox")
        matching.params.areaRng, matching.params.maxDets = [[0, 2]], [MAX_DETECTIONS]
        matching.evaluate()
    return list(matching.evalImgs)


def _precisions(photos: list[_Matched]) -> Array:
    """One class's average precision at each overlap, over COCO's 101 recalls."""
    order = np.argsort(-np.concatenate([one.scores for one in photos]), kind="stable")
    right = np.hstack([one.right for one in photos])[:, order].cumsum(1)
    wrong = np.hstack([one.wrong for one in photos])[:, order].cumsum(1)
    precision = np.pad(right / np.maximum(right + wrong, 1), ((0, 0), (0, 1)))
    best_from_here = np.maximum.accumulate(precision[:, ::-1], 1)[:, ::-1]
    recalls = right / sum(one.objects for one in photos)
    return np.array(
        [own[np.searchsorted(at, _RECALLS)].mean() for own, at in zip(best_from_here, recalls, strict=True)]
    )
