"""The reference's outputs, and all that the gate learns from them alone."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from paritygate.pipeline._support.arrays import Array, Arrays, Lazy, column, select
from paritygate.pipeline._support.errors import some
from paritygate.pipeline.gate.lists import Lists
from paritygate.pipeline.gate.profile import Profile
from paritygate.pipeline.gate.rows.layout import DetectionLayout, find_layout
from paritygate.pipeline.gate.rows.sets import RowSet, find_sets
from paritygate.pipeline.gate.sequences import Sequences, Shapes
from paritygate.schemas.params import Output
from paritygate.schemas.verdict import OWN_LENGTHS


class Reference:
    """The reference's outputs at one input size. `indices` are their places in `outputs` and `labels`."""

    def __init__(
        self,
        outputs: Sequence[Arrays],
        indices: Sequence[int],
        labels: Sequence[str],
        kinds: Mapping[str, Output] | None = None,
        size: str | None = None,
        picks_rows: bool | None = None,
        leads: Sequence[Arrays] = (),
    ) -> None:
        self._leads = leads  # as `outputs`: for class numbers, how far the scores behind each were from a tie
        self._picks_rows = picks_rows  # the model has a top-k in front of further layers; None if not known
        self.outputs, self.indices, self.labels, self.kinds, self.size = outputs, indices, labels, kinds or {}, size
        self.names: dict[str, Sequence[str]] = {}  # by output, of its classes

    @cached_property
    def shapes(self) -> dict[int, Shapes]:
        return {at: {name: array.shape for name, array in self.outputs[at].items()} for at in self.indices}

    @cached_property
    def lists(self) -> Sequences:
        """How outputs of varying length are compared: as sets of rows, as NMS gives them, or else in their order."""
        shapes, kinds = list(self.shapes.values()), {one.kind for one in self.kinds.values()}
        are_boxes, follow_the_input = "detections" in kinds, self.size == OWN_LENGTHS
        may_be_boxes = are_boxes or not (follow_the_input or "sequence" in kinds)
        if may_be_boxes and (lists := Lists(select(self.outputs, self.indices), shapes, self.kinds)).are_boxes:
            return lists
        return Sequences(shapes, follow_the_input)

    @cached_property
    def samples(self) -> Sequence[Arrays]:
        return Lazy(self.indices, lambda index: self.lists.as_tables(self.outputs[index]))

    @cached_property
    def profiles(self) -> dict[str, Profile]:
        return {name: Profile.of(column(self.samples, name)) for name in self.samples[0]}

    @cached_property
    def layouts(self) -> dict[str, DetectionLayout]:
        declared = [name for name, one in self.kinds.items() if one.kind == "detections" and name in self.profiles]
        return {name: find_layout(name, self.kinds, self.profiles, self.samples) for name in declared}

    @cached_property
    def row_sets(self) -> list[RowSet]:
        found = find_sets(self.layouts, self.kinds, self.profiles, self.samples)
        return [replace(rows, are_picked=self._picks_rows) for rows in found]

    @cached_property
    def padded_lists(self) -> list[Lists]:
        """The sorted tables of boxes that are lists after NMS, padded to a fixed length."""
        found = []
        for rows in self.row_sets:
            first = rows.members[0]
            is_one_list = first.batch == 1 and first.output not in self.lists.axes and not rows.are_picked
            if is_one_list and rows.ranking and rows.ranking.sign > 0:
                shapes = [{name: one.shape for name, one in rows.unpadded(sample).items()} for sample in self.samples]
                lists = Lists(self.samples, shapes, self.kinds, rows.unpadded)
                found += [lists] if lists.are_boxes and (rows.detections or lists.columns.xyxy) else []
        return found

    def positions_in(self, indices: Sequence[int]) -> list[int]:
        """Where this size's samples stand among `indices`."""
        members = set(self.indices)
        return [position for position, index in enumerate(indices) if index in members]

    def among(self, indices: Sequence[int]) -> "Reference":
        """This size's share of `indices` as a set of its own, with its own yardstick."""
        own = [indices[position] for position in self.positions_in(indices)]
        part = Reference(self.outputs, own, self.labels, self.kinds, self.size, self._picks_rows, self._leads)
        part.names = self.names
        return part

    def leads_of(self, index: int, name: str) -> Array | None:
        """How far each value of a sample's output is from a tie, in the shape that the checks take, if known."""
        leads = self._leads[index].get(name) if self._leads else None
        if leads is None or (isinstance(self.lists, Lists) and name in self.lists.axes):
            return None
        return self.lists.as_tables({name: leads})[name]

    def refusal(self) -> str | None:
        """Why these samples could not show a fault, if so."""
        at = f" at {self.size}" if self.size else ""
        if len(self.indices) < 2:
            return f"Only {len(self.indices)} sample{at}: a gate needs at least two that differ. Use 20 or more."
        first = self.outputs[self.indices[0]]
        for index in self.indices:
            for name, array in self.outputs[index].items():
                subject = f'The reference\'s output "{name}"'
                if not array.size and name not in self.lists.axes:
                    return f"{subject} is empty on {self.labels[index]}. Return values of a fixed shape."
                if array.ndim != first[name].ndim:
                    return f"{subject} has other axes on {self.labels[index]}. Return the same for every sample."
                if np.isnan(array).any():
                    return f"{subject} is NaN on {self.labels[index]}. Mend the model or that sample."
        if all(profile.constant for profile in self.profiles.values()):
            return (
                f"The reference gives the same output for every sample{at}, so a model that ignores its input would "
                "pass. Check that the samples differ, and that the weights and the preprocessing are the right ones."
            )
        return None

    def problems(self, candidate: Sequence[Arrays], indices: Sequence[int]) -> list[str]:
        """Faults of structure, the first of each sort per output."""
        if len(candidate) != len(indices):
            return [f"there are {len(candidate)} samples where the reference has {len(indices)}"]
        found: dict[tuple[str, str], str] = {}
        for index, sample in zip(indices, candidate, strict=True):
            shapes = self.shapes[index]
            if extra := [name for name in sample if name not in shapes]:
                found.setdefault(("", "extra"), f"there are outputs that the reference lacks: {some(extra)}")
            for name, shape in shapes.items():
                if name not in sample:
                    found.setdefault((name, "missing"), f'output "{name}" is missing')
                elif not self.lists.fits(name, sample[name].shape, shape, sample):
                    both = f"{list(sample[name].shape)} where the reference has {list(shape)}"
                    on = f" on {self.labels[index]}" if name in self.lists.axes else ""
                    found.setdefault((name, "shape"), f'output "{name}" has shape {both}{on}')
                # Beside sentinels an infinity may be one. If it is not, the checks find it.
                elif (np.isnan(sample[name]) if self.profiles[name].sentinels else ~np.isfinite(sample[name])).any():
                    found.setdefault((name, "finite"), f'output "{name}" is NaN or infinite on {self.labels[index]}')
        return list(found.values())


def first_refusal(references: Sequence[Reference]) -> str | None:
    """Why one of them could not show a fault, if any could not."""
    return next(filter(None, (reference.refusal() for reference in references)), None)


def saved_reference(outputs: Sequence[Arrays], kinds: Mapping[str, Output] | None = None) -> Reference:
    """Outputs that come with no sample names or sizes, as a reference."""
    indices = range(len(outputs))
    return Reference(outputs, indices, [f"sample {index}" for index in indices], kinds)
