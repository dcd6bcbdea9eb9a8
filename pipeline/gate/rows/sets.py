"""Recognising, from the reference alone, the outputs whose rows form a set."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from paritygate.pipeline._support.arrays import Array, Arrays
from paritygate.pipeline.gate.profile import Profile
from paritygate.pipeline.gate.rows.layout import DetectionLayout
from paritygate.schemas.params import Output

FEWEST_ROWS = 3
MAX_VALUES_IN_A_RANKED_ROW = 256
ANCHORED_ABOVE = 0.9  # of a box value's variance, explained by its row: the rows are a grid of anchors
PADDING = (0, -1)  # the score of the rows that fill up a table which a threshold has cut


@dataclass(frozen=True)
class Member:
    """One output of a set, seen as batch × rows × values."""

    output: str
    axis: int  # of the rows
    batch: int

    def table(self, array: Array) -> Array:
        rows_first = np.moveaxis(array, self.axis, 1 if self.batch > 1 else 0)
        return rows_first.reshape(self.batch, array.shape[self.axis], -1)

    def all_in_column(self, flags: Array) -> Array:
        return np.asarray(self.table(flags).all((0, 1)))

    def untable(self, table: Array, shape: tuple[int, ...]) -> Array:
        front = 1 if self.batch > 1 else 0
        moved = np.moveaxis(np.broadcast_to(0, shape), self.axis, front).shape
        return np.moveaxis(table.reshape(moved), front, self.axis)


@dataclass(frozen=True)
class Ranking:
    """The column by which the reference sorts its rows."""

    member: Member
    column: int
    sign: int  # 1 where the largest comes first

    def of(self, outputs: Arrays) -> Array:
        """Batch × rows, falling."""
        return self.sign * self.member.table(outputs[self.member.output])[..., self.column].astype(np.float64)

    def widened(self, profile: Profile) -> Profile:
        """The k-th best score is much the same in every sample. What tells scores apart is how they differ by row."""
        variance = self.member.table(profile.variance).copy()
        variance[..., self.column] += self.member.table(profile.mean)[..., self.column].var(1, keepdims=True)
        return replace(profile, variance=self.member.untable(variance, profile.mean.shape))


@dataclass(frozen=True)
class RowSet:
    """Outputs that share their rows. Detections may come in any order; other rows must stay sorted."""

    members: list[Member]
    ranking: Ranking | None
    detections: DetectionLayout | None
    ids: dict[str, list[int]]  # by output, the columns that hold class numbers or indices
    are_picked: bool | None = None  # by a top-k inside the network; None if that is not known

    def scores(self, outputs: Arrays) -> Array:
        """Batch × rows: what decides whether a row makes the cut."""
        if self.ranking:
            return self.ranking.of(outputs)
        return self._best_scores(outputs).astype(np.float64)

    def confident(self, outputs: Arrays) -> Array:
        """Batch × rows: whether a row is a detection above the threshold. Plain false for other rows."""
        return self._best_scores(outputs) > self.detections.threshold if self.detections else np.zeros((), bool)

    def unpadded(self, outputs: Arrays) -> Arrays:
        """The members' rows without those of padding, for a batch of one."""
        kept = ~np.isin(self.scores(outputs)[0], PADDING)
        return {one.output: one.table(outputs[one.output])[0, kept] for one in self.members}

    def _best_scores(self, outputs: Arrays) -> Array:
        assert self.detections
        return self.detections.confidences(outputs).max(1).reshape(self.members[0].batch, -1)


def is_padding(scores: Array) -> Array:
    return np.isin(scores, PADDING) & (scores.max() > 0)


def find_sets(
    layouts: Mapping[str, DetectionLayout],
    kinds: Mapping[str, Output],
    profiles: Mapping[str, Profile],
    samples: Sequence[Arrays],
) -> list[RowSet]:
    """Declared detections whose rows are no grid of anchors, and any table that is sorted by one of its columns."""
    found: list[RowSet] = []
    free = {name: profile for name, profile in profiles.items() if name not in _parts(layouts)}

    def add(own: list[Member], ranking: Ranking | None, layout: DetectionLayout | None) -> None:
        rows, names = profiles[own[0].output].mean.shape[own[0].axis], {member.output for member in own}
        joining = (
            _joining(name, one.mean.shape, rows, own[0].batch) for name, one in free.items() if name not in names
        )
        members = own + list(filter(None, joining))
        if len(members) > 1 or profiles[own[0].output].mean.size > rows * own[0].batch:
            found.append(RowSet(members, ranking, layout, _ids(members, layout, profiles)))
            for member in members:
                free.pop(member.output, None)

    for layout in {layout.boxes.output: layout for layout in layouts.values()}.values():
        if own := _detection_members(layout, profiles):
            ranking = _ranking(own[-1], profiles, samples)
            if ranking or not _has_fixed_rows(layout, profiles[layout.boxes.output]):
                add(own, ranking, layout)
    for name in list(free):
        if name in free and kinds.get(name, Output()).kind == "tensor":
            rankings = (_ranking(member, profiles, samples) for member in _ways_to_read(name, profiles[name]))
            if ranking := next(filter(None, rankings), None):
                add([ranking.member], ranking, None)
    return found


def _parts(layouts: Mapping[str, DetectionLayout]) -> set[str]:
    return {columns.output for layout in layouts.values() for columns in (layout.boxes, layout.scores)}


def _long_axes(shape: tuple[int, ...], batch: int) -> list[int]:
    return [axis for axis, length in enumerate(shape) if length > 1 and (axis or batch == 1)]


def _joining(name: str, shape: tuple[int, ...], rows: int, batch: int) -> Member | None:
    """An output has a set's rows if they are its first long axis, or either axis of a plain table."""
    axes = _long_axes(shape, batch)
    axis = next((axis for axis in (axes if len(axes) <= 2 else axes[:1]) if shape[axis] == rows), None)
    return Member(name, axis, batch) if axis is not None and batch in (1, shape[0]) else None


def _detection_members(layout: DetectionLayout, profiles: Mapping[str, Profile]) -> list[Member]:
    """The boxes' output, then the scores' if that is another. None where the rows span several axes."""
    members: dict[str, Member] = {}
    boxes = profiles[layout.boxes.output].mean.shape
    batch = boxes[0] if len(boxes) > 2 else 1
    for columns in layout.boxes, layout.scores:
        axes = [axis for axis in _long_axes(profiles[columns.output].mean.shape, batch) if axis != columns.axis]
        if len(axes) != 1:
            return []
        members[columns.output] = Member(columns.output, axes[0], batch)
    return list(members.values())


def _has_fixed_rows(layout: DetectionLayout, profile: Profile) -> bool:
    """Boxes that keep to their cell of a grid, or offsets that mean something only beside their row's prior."""
    between = layout.boxes.table(profile.mean).var(0)
    within = layout.boxes.table(profile.variance).mean(0) * profile.samples / max(profile.samples - 1, 1)
    return layout.are_offsets(profile) or bool(np.any(between > ANCHORED_ABOVE * (between + within)))


def _ways_to_read(name: str, profile: Profile) -> Iterator[Member]:
    shape = profile.mean.shape
    for batch in dict.fromkeys([1, shape[0]]):
        axes = _long_axes(shape, batch)
        for axis in axes if len(axes) <= 2 else ():
            if profile.mean.size <= MAX_VALUES_IN_A_RANKED_ROW * batch * shape[axis]:
                yield Member(name, axis, batch)


def _ranking(member: Member, profiles: Mapping[str, Profile], samples: Sequence[Arrays]) -> Ranking | None:
    profile = profiles[member.output]
    if profile.mean.shape[member.axis] < FEWEST_ROWS:
        return None
    varies = ~member.all_in_column(profile.variance == 0) & ~member.all_in_column(profile.whole)
    falls, rises = varies.copy(), varies.copy()
    for sample in samples:
        if not (falls | rises).any():
            return None
        table = member.table(sample[member.output])
        falls &= (table[:, 1:] <= table[:, :-1]).all((0, 1))
        rises &= (table[:, 1:] >= table[:, :-1]).all((0, 1))
    # Many sorted columns are a slope in an image, and not a ranking.
    columns = np.flatnonzero(falls != rises)
    return Ranking(member, int(columns[0]), 1 if falls[columns[0]] else -1) if 0 < len(columns) <= 2 else None


def _ids(
    members: list[Member], layout: DetectionLayout | None, profiles: Mapping[str, Profile]
) -> dict[str, list[int]]:
    found = {}
    for member in members:
        profile = profiles[member.output]
        whole = member.all_in_column(profile.whole) & ~member.all_in_column(profile.variance == 0)
        if layout and member.output == layout.boxes.output:
            whole[list(layout.boxes.indices)] = False
        elif len(whole) >= 4 and whole[:4].all():  # a box in whole pixels
            continue
        found[member.output] = np.flatnonzero(whole).tolist()
    return found
