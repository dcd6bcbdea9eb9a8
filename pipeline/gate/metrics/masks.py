"""Mean IoU, over the pixels of the label at its own size."""

import base64
import io
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from paritygate.pipeline._support.arrays import Array, Arrays, evenly
from paritygate.pipeline._support.errors import UserError
from paritygate.pipeline.gate.axes import mask_axis
from paritygate.pipeline.gate.decisions.labels import threshold_of
from paritygate.pipeline.gate.metrics.base import Marks, Scores, Task, Unit, share, summed
from paritygate.pipeline.gate.metrics.naming import ClassNumbers
from paritygate.pipeline.runtime.classes import class_name
from paritygate.pipeline.runtime.frames import Frame
from paritygate.pipeline.runtime.masks import at_photo_size, class_planes
from paritygate.schemas.records import Label
from paritygate.schemas.verdict import Answer

IGNORED, IGNORED_IN_16_BITS = 255, 65535  # in a label, as Pascal VOC and Cityscapes have it
_SAMPLES_READ = 16
SHOWN_SIDE = 160


@dataclass(frozen=True)
class _Drawn:
    """Class numbers over the photo, with -1 for the pixels that do not count."""

    numbers: Array


class Overlap(Task):
    """An answer is planes × height × width class numbers over the input. Thresholded channels give a plane each."""

    def prepare(self) -> Sequence[str]:
        shape = self.profile.mean.shape
        axis = mask_axis(self.name, self.settings, shape)
        thresholded = self.settings.threshold is not None or shape[axis] == 1
        self._is_yes_or_no = self.profile.probabilities if self.discrete else thresholded
        self._count = 2 if self._is_yes_or_no else None if self.discrete else shape[axis]
        self.read_scores_by(axis, threshold=threshold_of(self.settings, self.profile) if self._is_yes_or_no else None)
        if self._is_yes_or_no:
            return ["background", *self.truth.names] if len(self.truth.names) == shape[axis] else self.truth.names
        return ClassNumbers(self.name, self.settings, self.truth.names, [], self._count).names

    def answer(self, outputs: Arrays, unit: Unit) -> Array:
        return class_planes(outputs[self.name], self.decoding)

    @cached_property
    def _values(self) -> set[int]:
        """All that the labels hold. What a value means is settled for the whole set, since one mask may lack some."""
        return {int(one) for label in self.truth.labels.values() for one in np.unique(_decoded(label))}

    @cached_property
    def _ignored(self) -> int:
        """255, unless that is one of the classes."""
        count = self._count or len(self.truth.names)
        if not count:
            highest = max(float(sample[self.name].max()) for sample in self.reference.samples)
            count = int(max([highest, *(self._values - {IGNORED, IGNORED_IN_16_BITS})])) + 1
        return IGNORED if count + bool(self.settings.reduce_labels) <= IGNORED else IGNORED_IN_16_BITS

    def labelled(self, label: Label, unit: Unit) -> _Drawn:
        numbers, values, shift = _decoded(label), self._values, int(bool(self.settings.reduce_labels))
        has_soft_edges = len(values) > 16
        if self._count == 2 and not shift and max(values) > IGNORED // 2 and (1 not in values or has_soft_edges):
            return _Drawn((numbers > IGNORED // 2).astype(np.int32))  # black and white
        numbers = np.where(np.isin(numbers, [self._ignored, IGNORED_IN_16_BITS]), -1, numbers - shift)
        if self._count and numbers.max() >= self._count:
            fix = f"Give {self._ignored} to what is to be ignored."
            if numbers.max() == self._count and not shift:
                fix += f" If 0 means that, as in ADE20K, set outputs.{self.name}.reduce_labels: true."
            raise self.misfit(unit, f"has class {numbers.max()}, but the model's are 0 to {self._count - 1}. {fix}")
        return _Drawn(numbers)

    def mark(self, units: Sequence[Unit], outputs: Sequence[Arrays], subsets: Sequence[Array]) -> Marks:
        if self.truth.labels and self.settings.reduce_labels is None and not self._is_yes_or_no:
            self._require_unshifted(evenly(units, _SAMPLES_READ))
        return super().mark(units, outputs, subsets)

    def _require_unshifted(self, units: Sequence[Unit]) -> None:
        """Labels that count from 1 need not hold the last class. The reference's answers give them away."""
        right = np.zeros(3)
        for unit in units:
            answer = self.answer_in(self.reference.outputs[unit.index], unit)
            seen, truth = self._paired(answer, self.truth_of(unit), unit)
            right += (seen == truth).sum(), (seen == truth - 1).sum(), (truth > 0).sum()
        if right[1] > max(3 * right[0], 0.3 * right[2]):
            raise UserError(
                f"{self.settings.labels} seems to count classes from 1, as ADE20K does: the reference is then right on "
                f"{right[1] / right[2]:.0%} of the pixels. Set outputs.{self.name}.reduce_labels to true, or to false "
                "if the labels are meant as they are."
            )

    def _paired(self, answer: Array, truth: _Drawn, unit: Unit) -> tuple[Array, Array]:
        """The answer and the truth for each pixel that counts."""
        if len(answer) > 1:
            raise self.misfit(unit, f"is one mask, but the model gives {len(answer)}. Give the output a `metric`.")
        seen = _looked_up(answer[0], truth.numbers.shape, unit.frame)
        counted = (seen >= 0) & (truth.numbers >= 0)  # a crop leaves some of the photo out
        return seen[counted], truth.numbers[counted]

    def tally(self, answer: Array, truth: Array | _Drawn, unit: Unit) -> Counter[Any]:
        if isinstance(truth, _Drawn):
            answer, truth = self._paired(answer, truth, unit)
        tally = Counter[Any]()
        for key, numbers in ("either", answer), ("either", truth[answer != truth]), ("both", truth[answer == truth]):
            for number, count in zip(*np.unique(numbers, return_counts=True), strict=True):
                tally[int(number), key] += int(count) if number or not self._is_yes_or_no else 0
        return +tally

    def scores(self, tallies: Sequence[Counter[Any]]) -> Scores:
        each = [one for one in (_mean_overlap(tally) for tally in tallies) if one == one]
        return {"mean IoU": _mean_overlap(summed(tallies)), "worst sample's IoU": min(each, default=np.nan)}

    def shown(self, answer: Array, unit: Unit) -> Answer:
        numbers = answer.max(0)
        scale = min(SHOWN_SIDE / max(numbers.shape), 1)
        return self._drawing(_looked_up(numbers, [max(round(one * scale), 1) for one in numbers.shape], (0, 0, 1, 1)))

    def shown_truth(self, truth: _Drawn, unit: Unit) -> Answer:
        left, top, width, height = unit.frame
        place = -left / width, -top / height, 1 / width, 1 / height
        return self._drawing(_looked_up(truth.numbers, (SHOWN_SIDE, SHOWN_SIDE), place))

    def _drawing(self, numbers: Array) -> Answer:
        from PIL import Image

        classes, counts = np.unique(numbers[numbers >= 0], return_counts=True)
        largest = np.argsort(-counts, kind="stable")[:4]
        text = ", ".join(f"{class_name(self.names, classes[at])} {counts[at] / counts.sum():.0%}" for at in largest)
        Image.fromarray(numbers.clip(0).astype(np.uint8)).save(data := io.BytesIO(), "PNG")
        return Answer(text=text, mask=base64.b64encode(data.getvalue()).decode())


def _decoded(label: Label) -> Array:
    from PIL import Image

    return np.asarray(Image.open(io.BytesIO(base64.b64decode(label.mask)))).astype(np.int32)


def _looked_up(numbers: Array, shape: Sequence[int], place: tuple[float, ...]) -> Array:
    """The numbers on a grid of that shape, which lies at `place` within them."""
    return at_photo_size(numbers, Frame((shape[1], shape[0]), numbers.shape[::-1], place))


def _mean_overlap(total: Counter[Any]) -> float:
    overlaps = [total[number, "both"] / count for (number, key), count in total.items() if key == "either"]
    return share(sum(overlaps), len(overlaps))
